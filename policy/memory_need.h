#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "policy/kind.h"

namespace coreward {

// The bytes that a cgroup needs to keep running, from its memory.stat: its heap, its shared memory, the kernel memory
// that cannot be dropped, and its mapped code. Plain cache is no need. Nothing if the text lacks the heap.
// `least_mapped` is what its processes are known to map, wherever that is charged.
std::optional<std::uint64_t> memory_need(std::string_view memory_stat, CgroupVersion version,
                                         std::uint64_t least_mapped = 0);

}  // namespace coreward
