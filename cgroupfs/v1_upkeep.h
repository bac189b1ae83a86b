#pragma once

#include <vector>

#include "cgroupfs/survey.h"

// What the kernel does by itself on v2, and there these do nothing. Each returns what it changed, or failed to.
namespace coreward {

// A pinned cgroup gets `returned` CPUs back with its goal. The others on the way to it have none, yet the kubelet exits
// if it cannot give every CPU to a cgroup below them.
std::vector<Difference> return_cpus(const Hierarchy& hierarchy, const NodePlan& plan,
                                    const std::vector<Target>& targets, const CpuSet& online, const CpuSet& returned);

// Moves the host's threads into the cpusets of their cgroups.
std::vector<Difference> pin_tasks(const Hierarchy& hierarchy, const std::vector<Target>& targets);

}  // namespace coreward
