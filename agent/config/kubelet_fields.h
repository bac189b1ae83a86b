#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/config/config_files.h"
#include "agent/config/environment.h"
#include "policy/settings.h"
#include "topology/error.h"

namespace coreward {

// No file can set this, so its field goes by the name of the flag.
inline constexpr std::string_view kIgnoreEviction = "--experimental-allocatable-ignore-eviction";

struct KubeletFlag {
  std::string name;  // "--kube-reserved"
  std::string value;
  std::string origin;
};

// The parts of a kubelet's command line that we use.
struct KubeletFlags {
  MaybeSetting<std::string> config;
  MaybeSetting<std::string> config_dir;
  std::vector<KubeletFlag> settings;
  MaybeSetting<std::string> root_dir{};

  bool empty() const { return !config && !config_dir && settings.empty(); }
};

Result<KubeletFlags> parse_kubelet_flags(const std::vector<CommandWord>& arguments,
                                         const std::string& working_directory = "/");

// A scalar, a list or a map, still as text.
struct KubeletField {
  std::string origin = "default";
  std::string text;
  std::vector<std::string> items;
  std::map<std::string, Setting<std::string>> entries;
};

// The fields that we use, laid over one another as the kubelet does it: call in the order of the declarations.
class KubeletFields {
 public:
  Result<void> load_config(const TextFile& file, std::vector<std::string>& warnings);
  // Once, if there is a --config-dir, even an empty one.
  void begin_drop_ins();
  Result<void> merge_drop_in(const TextFile& file, std::vector<std::string>& warnings);
  Result<void> apply_flags(const std::vector<KubeletFlag>& flags);

  bool has(std::string_view name) const { return fields_.contains(name); }
  // An empty one if it is not set.
  KubeletField get(std::string_view name) const;

 private:
  Result<void> merge(const TextFile& file, bool null_deletes, std::vector<std::string>& warnings);

  std::map<std::string_view, KubeletField> fields_;  // the keys are literals
};

}  // namespace coreward
