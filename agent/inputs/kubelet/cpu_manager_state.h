#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/inputs/kubelet/setting_names.h"
#include "topology/base/root.h"
#include "topology/cpu_set.h"

namespace coreward {

// The checkpoint of the kubelet's CPU manager, cpu_manager_state, in any of its four layouts.
struct CpuManagerState {
  using Holdings = std::map<std::string, CpuSet>;  // by container name

  std::string policy;
  CpuSet shared;
  // By pod uid. The first layout knows no pods: its uid is empty, and its names are container ids.
  std::map<std::string, Holdings> pods;
  std::map<std::string, CpuSet> pod_level;  // the CPUs assigned to a whole pod, by its uid
  std::optional<std::string> damage;        // why the kubelet will not read the file

  bool is_static() const { return policy == cpu_policy_name(/*is_static=*/true); }
  CpuSet held() const;
};

CpuManagerState parse_cpu_manager_state(std::string_view text);
// Nothing if there is no file.
Result<std::optional<CpuManagerState>> read_cpu_manager_state(const Root& root, const std::string& file);

}  // namespace coreward
