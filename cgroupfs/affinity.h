#pragma once

#include "topology/cpu_set.h"

namespace coreward {

// 0 is this thread. It fails if the cpuset of the process has none of these CPUs.
Result<void> set_live_affinity(int pid, const CpuSet& cpus);

}  // namespace coreward
