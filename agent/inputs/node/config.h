#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "agent/inputs/kubelet/kubelet_flags.h"
#include "agent/inputs/kubelet/kubelet_process.h"
#include "policy/kubelet/start.h"
#include "policy/settings.h"
#include "topology/base/error.h"
#include "topology/base/root.h"

namespace coreward {

// The files named on the command line.
struct ConfigOverrides {
  std::optional<std::string> config;
  std::optional<std::string> kubelet_config;
  // In place of reading our TOML, for a service whose file has broken.
  std::optional<OwnSettings> own{};
  Drafts drafts{};
};

// Everything that the node's files say.
struct Config {
  Settings settings;
  std::vector<TextFile> own_files;  // what `settings.own` was read from, unless it was given
  // The driver that containerd or CRI-O is configured with, if that is known.
  MaybeSetting<CgroupDriver> runtime_driver;
  bool may_use_crio = true;  // false if the kubelet is known to use another runtime
  // The files that a kubelet reads at its start. Files that its own process generates, as k3s does, are left out.
  std::vector<std::string> kubelet_files;
  // Where a setting for the kubelet can be written; empty if its distribution generates them. An old snapshot does
  // not tell.
  std::optional<std::string> editable_kubelet_file;
  std::optional<int> max_pods;                      // only if the kubelet sets it; no plan depends on it
  std::optional<int> pods_per_core;                 // likewise
  std::string kubelet_folder = "/var/lib/kubelet";  // its --root-dir
  std::vector<KubeletFlag> kubelet_flags;           // they override every file
  std::optional<KubeletRun> kubelet_run;            // the kubelet that ran when this was read
  bool is_from_process = false;                     // the flags came only from that process's command line
  std::optional<std::string> missing_kubelet_file;  // "ORIGIN: PATH", if its unit cannot start for lack of one
  std::optional<KubeletStart> kubelet_start;        // nothing without `settings.kubelet`, and in an old snapshot
  std::string kubelet_program;                      // empty if nothing names it
  std::optional<KubeletHost> kubelet_host;          // only a snapshot or `look_at_next_start` gives it
  Diagnostics warnings;
  // A snapshot lacks the kubelet's files, and says instead which of them changed after the kubelet had started.
  bool is_saved = false;
  std::optional<std::string> saved_change;

  std::string cpu_state_file() const { return kubelet_folder + "/cpu_manager_state"; }
  std::string pod_resources_socket() const { return kubelet_folder + "/pod-resources/kubelet.sock"; }
};

// Our TOML files, in the order of reading.
std::vector<Result<TextFile>> read_each_own_file(ConfigFiles& files, const std::optional<std::string>& named);
Result<std::vector<TextFile>> read_own_files(ConfigFiles& files, const std::optional<std::string>& named);

// Every path that is looked at, there or not, goes into `consulted`, even if loading fails: a change to one of
// them is a reason to load again.
Result<Config> load_config(const Root& root, const ConfigOverrides& overrides,
                           std::vector<std::string>* consulted = nullptr);

}  // namespace coreward
