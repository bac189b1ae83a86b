#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "policy/plan/container_plan.h"
#include "policy/settings.h"

namespace coreward {

// What one apply leaves for the next, about the inputs of its plan.
struct KubeletBaseline {
  Baseline capacity{};
  std::optional<KubeletRun> kubelet{};
  // What that run started with, and from which files, if we saw them in time.
  std::optional<KubeletSettings> started_with{};
  std::vector<std::string> kubelet_files{};
  // No file describes this node's kubelet, so the settings last read from its process count while it restarts.
  bool is_from_process = false;
  std::optional<KubeletSettings> last_seen{};

  bool operator==(const KubeletBaseline&) const = default;
};

// What the rules may know of a running node, beside its machine and settings. What is costly to read and seldom needed
// is a function, which agent/inputs/node supplies.
struct NodeEvidence {
  CgroupVersion mounted_version = CgroupVersion::kV2;
  bool systemd_is_init = true;
  MaybeSetting<CgroupDriver> runtime_driver{};  // where the runtime's files name one
  bool runtime_tells_kubelet = false;           // through the CRI call RuntimeConfig

  std::optional<KubeletRun> kubelet{};
  bool kubelet_may_be_hidden = false;  // none was found, but /proc could not be read in full
  std::vector<std::string> kubelet_files{};
  bool is_from_process = false;  // the flags came only from that process's command line
  std::optional<KubeletBaseline> last{};
  bool essentials_only = false;  // our TOML is broken and was never good
  // The NRI plugin runs in this process, and may hand out a CPU at any moment.
  bool is_service = false;

  // The first of the kubelet's files that changed after it started.
  std::function<std::optional<std::string>()> changed_file{};
  // Also true if the kubelet's cpu_manager_state cannot be read, since that answer leaves the cpusets alone.
  std::function<bool()> may_run_static_policy{};
  // Whether that file names the static policy. Nothing unless it can be read and is whole.
  std::function<std::optional<bool>()> saved_policy_is_static = [] { return std::nullopt; };
  // Whether the kubelet has built its tree below this cgroup.
  std::function<bool(const CgroupName&)> has_qos_children{};
  std::function<std::optional<std::string>(const std::string& cgroup, const AttributeFile&)> read{};
  std::function<Result<Record>()> record{};
  // Nothing where no container has been placed.
  std::function<Result<std::optional<Placement>>()> placement{};
};

}  // namespace coreward
