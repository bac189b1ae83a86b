#pragma once

#include "agent/nri/runtime.h"
#include "topology/base/root.h"

namespace coreward {

// The NUMA nodes of the container's memory, if the kubelet's memory manager chose some; else those of its devices.
CpuSet near_nodes(const Root& root, const RuntimeContainer& container);

}  // namespace coreward
