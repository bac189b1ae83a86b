#pragma once

#include <string>
#include <vector>

#include "cgroupfs/kernel.h"
#include "policy/plan/diff.h"

// v1's cpuset tree belongs to no manager, and a change to one cgroup is a change to all above and below it.
// All drivers therefore share these direct writes.
namespace coreward {

// Gives each level of the path that has no CPUs or no memory nodes those of its parent.
Result<void> fill_v1_cpusets(Kernel& kernel, const std::string& cgroup);

// Sets the value on the cgroup, taking its descendants along; see order_cpuset_move.
Result<void> move_v1_cpuset(Kernel& kernel, const Desired& want, const std::vector<CpuSet>& followed,
                            bool is_container = false);

// v1 does not give a CPU back to a cpuset when it comes online again. A pinned cgroup gets it with its wanted value,
// and this does the unpinned ones on the way: the kubelet exits if it cannot give every CPU to a cgroup below them.
Changes return_cpus(Kernel& kernel, const Plan& plan, const CpuSet& returned);

}  // namespace coreward
