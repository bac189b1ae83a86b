#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "cgroupfs/kernel.h"
#include "cgroupfs/survey.h"

// On v1 nobody puts the host's processes into the cpuset hierarchy, so a pinned cgroup confines nothing until we do.
namespace coreward {

// Threads by the cgroup that they belong in. PID 1's comes first: what it starts afterwards is born pinned.
using StrayTasks = std::vector<std::pair<std::string, std::vector<int>>>;

// The threads of pinned cgroups that are still in the root cpuset, or in PID 1's while that has a pinned daemon's CPUs
// too. One that somebody put elsewhere is left there. None on v2.
StrayTasks find_stray_tasks(const Root& root, const Hierarchy& hierarchy, const std::vector<CgroupPlan>& cgroups);

// Moves them into their cgroups' cpusets, and returns what it changed, or failed to.
std::vector<Difference> pin_tasks(Kernel& kernel, const std::vector<CgroupPlan>& cgroups,
                                  const std::function<void()>& before_moving);

Result<void> move_tasks(Kernel& kernel, const std::vector<int>& tasks, const std::string& cgroup);

// Returns a cpuset's own threads to the root, where CPU hotplug cannot shrink what they may use.
Result<void> release_tasks(Kernel& kernel, const std::string& cgroup);

// The threads at and below a v1 folder.
std::vector<int> tasks_below(const Root& root, const std::string& folder);

}  // namespace coreward
