#pragma once

#include <string>
#include <vector>

#include "cgroupfs/kernel.h"

// v1's cpuset tree belongs to no manager, and a change to one cgroup is a change to all above and below it.
// All drivers therefore share these direct writes.
namespace coreward {

// Gives each level of the path that has no CPUs or no memory nodes those of its parent.
Result<void> fill_v1_cpusets(Kernel& kernel, const std::string& cgroup);

// Sets the value on the cgroup, taking its descendants along; see order_cpuset_move.
Result<void> move_v1_cpuset(Kernel& kernel, const std::string& cgroup, const WantedValue& want,
                            const std::vector<CpuSet>& followed);

// Gives all online CPUs to a cpuset that lacks only `returned` ones. The result is what it had, if it was changed.
Result<std::optional<CpuSet>> refill_v1_cpuset(Kernel& kernel, const std::string& cgroup, const CpuSet& online,
                                               const CpuSet& returned);

}  // namespace coreward
