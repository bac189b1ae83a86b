#pragma once

#include <map>
#include <string>
#include <vector>

#include "cgroupfs/kernel.h"
#include "policy/plan/plan.h"

// The kind kTasks. On v1 nobody puts the host's processes into the cpuset hierarchy, so a cpuset confines nothing until
// we do.
namespace coreward {

// Threads by the cgroup that they belong in.
using StrayTasks = std::map<std::string, std::vector<int>>;

// The threads of confined cgroups that are still in the root cpuset, or in PID 1's while that has a pinned daemon's
// CPUs too. One that somebody put elsewhere is left there, and so is a pinned daemon's.
Result<StrayTasks> find_stray_tasks(const Root& root, const Hierarchy& hierarchy, const Plan& plan);

Result<void> move_tasks(Kernel& kernel, const std::vector<int>& tasks, const std::string& cgroup);

// Returns a cpuset's own threads to the root, where CPU hotplug cannot shrink what they may use.
Result<void> release_tasks(Kernel& kernel, const std::string& cgroup);

}  // namespace coreward
