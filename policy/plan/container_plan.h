#pragma once

#include <map>
#include <optional>
#include <string>

#include "policy/plan/placement.h"

namespace coreward {

// A cgroup that the kubelet or the runtime has made. Only under the systemd driver does its name end like a unit's.
CgroupName workload_cgroup(const std::string& path);
// Where CRI-O keeps a container's monitor if `conmon_cgroup` is "pod". Nothing for another runtime's container.
std::optional<std::string> conmon_beside(const std::string& container);

// The threads at and below each cgroup. One that could not be read is left out.
using ThreadCounts = std::map<std::string, std::size_t>;

// Adds the cpusets and CPU quotas of pods and containers. `threads` has the sandboxes' cgroups.
void plan_containers(Plan& plan, const Placement& placement, const ThreadCounts& threads);

// Takes `closed` from the cgroups of the Burstable and the BestEffort class. `existing` are those that have a cpuset.
void plan_qos_cgroups(Plan& plan, const Placement& placement, const std::vector<CgroupName>& existing,
                      const CpuSet& closed);

// What the undo log holds once every container has started, and all that is enforced.
UndoLog undo_log_of(Placement placement);

}  // namespace coreward
