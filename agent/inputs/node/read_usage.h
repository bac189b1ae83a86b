#pragma once

#include <chrono>

#include "agent/inputs/node/read_inputs.h"
#include "policy/advice/usage.h"

namespace coreward {

// One sample of the host's topmost cgroups, those of the reservations, and the pods cgroup. It reads no pod's own, and
// has no peaks. The use of CPU is the mean since the `earlier` sample, and so unknown without one.
Result<NodeUsage> read_usage(const Node& node, const Decision& decision, const NodeUsage& earlier = {},
                             std::chrono::microseconds elapsed = {});

// The memory and the process ids that one cgroup uses.
Figures read_memory_and_pids(const Node& node, const std::string& cgroup);

}  // namespace coreward
