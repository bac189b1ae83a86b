#pragma once

#include "agent/inputs/node/node.h"
#include "policy/node/inputs.h"

namespace coreward {

// Finds the vital daemons in the host's cgroups, and reads what those cgroups need. It never looks at the pods'
// processes, so a fork bomb does not slow it down. Empty on cgroup v1.
Result<HostMemory> read_host_memory(const Node& node, const Inputs& inputs);

}  // namespace coreward
