#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "cgroupfs/cgroup_files.h"

namespace coreward {

// Pressure stall information: the percentage of time in which tasks waited.
struct Pressure {
  double last_10s = 0;
  double last_60s = 0;
  double last_300s = 0;
  std::optional<std::uint64_t> total_microseconds{};

  // Both averages must be high, so that neither a short burst nor a load that has ended counts.
  bool reaches(double percent) const { return last_10s >= percent && last_60s >= percent / 2; }
};

// The line "some" or "full" of a file such as memory.pressure. Nothing where the kernel does not count.
Result<std::optional<Pressure>> read_pressure(const CgroupFiles& files, const char* name, std::string_view kind);

}  // namespace coreward
