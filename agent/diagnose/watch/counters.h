#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "topology/base/error.h"

namespace coreward {

// One CPU's count in a row of /proc/interrupts or /proc/softirqs.
struct CpuCounter {
  std::string name;         // "24", "LOC" or "NET_RX"
  std::string description;  // what follows the counts
  std::uint32_t count = 0;

  bool operator==(const CpuCounter&) const = default;
};
using CpuCounters = std::vector<CpuCounter>;

Result<CpuCounters> parse_counters(std::string_view table, int cpu);
// Those that have risen, each with its rise, the highest first.
CpuCounters risen_between(const CpuCounters& before, CpuCounters after);

}  // namespace coreward
