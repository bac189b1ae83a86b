#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "topology/base/root.h"
#include "topology/machine.h"

namespace coreward {

// Bytes by NUMA node, then by the kubelet's name for the resource. "memory" includes the huge pages.
using NumaMemory = std::map<int, std::map<std::string, std::uint64_t>>;

Result<NumaMemory> read_numa_memory(const Root& root, const Machine& machine);

}  // namespace coreward
