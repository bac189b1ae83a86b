#pragma once

#include <vector>

#include "cgroupfs/kernel.h"
#include "cgroupfs/survey.h"

// On v2 the kernel does this work by itself, and these do nothing. Each returns what it changed, or failed to.
namespace coreward {

// v1 does not give a CPU back to a cpuset when it comes online again. A pinned cgroup gets it with its wanted value,
// and this does the unpinned ones on the way: the kubelet exits if it cannot give every CPU to a cgroup below them.
std::vector<Difference> return_cpus(Kernel& kernel, const NodePlan& plan, const CpuSet& online, const CpuSet& returned);

// Moves the host's threads into the cpusets of their cgroups.
std::vector<Difference> pin_tasks(Kernel& kernel, const std::vector<CgroupPlan>& cgroups);

}  // namespace coreward
