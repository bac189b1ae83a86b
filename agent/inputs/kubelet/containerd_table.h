#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/formats/tree.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "policy/settings.h"
#include "topology/base/diagnostic.h"
#include "topology/base/error.h"

// The table of containerd's CRI plugin. containerd_config.cpp combines the tables of several files.
namespace coreward::containerd {

inline constexpr const char* kIgnored = "runtime-ignores-setting";
// From this version on the CRI plugin's table has kept its name.
inline constexpr int kNewestTable = 3;

std::string_view cri_table_name(int version);

// Each value stands for all releases up to the next one, which read their files in the same way.
enum class Release { k1, k2_0, k2_3 };

struct Handler {
  std::string place{};  // the file and the line
  std::optional<std::string> type{};
  bool has_options = false;
  MaybeSetting<CgroupDriver> driver{};
  std::vector<std::string>
      old_keys{};  // the origins of those that only the runtime io.containerd.runtime.v1.linux takes

  // Kata, gVisor and the WebAssembly shims have options of their own, and no SystemdCgroup.
  bool takes_runc_options() const;
};
using Handlers = std::map<std::string, Handler>;

// The origins of the registry's keys that are set.
struct RegistryKeys {
  std::string config_path{};
  std::string mirrors{};
  std::string tls{};
  bool clears_config_path = false;  // only a table of the newest version can
};

struct CriTable {
  MaybeSetting<std::string> default_name{};
  std::optional<Handlers> handlers{};
  std::string place{};                  // of the last table that had runtimes
  std::string old_default_type{};       // in containerd 1, `default_runtime` overrules `default_runtime_name`
  std::vector<std::string> old_keys{};  // like a handler's, but for the default one
  RegistryKeys registry{};

  // Merges key by key, as containerd 2 merges its files.
  void merge(const CriTable& later);
  // containerd 2 converts an older table by copying only those keys that the newest table lacks.
  void convert(const CriTable& older, Diagnostics& warnings);
  // Returns the driver that the default runtime sets, or else the first runtime by name that has runc's options.
  MaybeSetting<CgroupDriver> driver(Release release) const;
};

// Reads the table under the name that it has in this version. `place` stays empty if the file has no such table.
Result<CriTable> read_cri_table(const TreeNode& document, const std::string& file, int version);

// What keeps the CRI plugin from loading, or a handler from running pods.
Diagnostics faults_in(const CriTable& table, Release release, const RuntimeClient& kubelet);
// What only the package of this version refuses.
Diagnostics faults_of_package(const RegistryKeys& registry, std::string_view version);
// For a node whose release is unknown: the keys on which containerd 1 fails, and which containerd 2 ignores.
Diagnostics obsolete_keys_in(const CriTable& table);
// Every release adds up the `disabled_plugins` of its files.
Diagnostics disabled_cri_plugins(const TreeNode& document, const std::string& file);
// The short names of plugins on which that release exits, in a file that it reads as of version 2 or later.
Diagnostics short_plugin_names(const TreeNode& document, const std::string& file, Release release);

}  // namespace coreward::containerd
