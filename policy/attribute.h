#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <variant>

#include "topology/cpu_set.h"

namespace coreward {

// A hybrid host counts as v1: that is where its controllers are.
enum class CgroupVersion { kV1, kV2 };

// What can be set on a cgroup, in the order of writing.
enum class Attribute { kCpus, kMems, kCpuWeight, kMemory, kPids };

// A set of CPUs or nodes, or a number: shares, bytes or processes.
using AttributeValue = std::variant<std::uint64_t, CpuSet>;

inline constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

// The kubelet's conversions. Runtimes and systemd have others, which give other numbers.
constexpr std::uint64_t shares_of_milli(std::int64_t milli) {
  return static_cast<std::uint64_t>(
      std::clamp<std::int64_t>(std::min<std::int64_t>(milli, 256'000) * 1024 / 1000, 2, 262'144));
}
constexpr std::uint64_t weight_of_shares(std::uint64_t shares) { return 1 + (shares - 2) * 9999 / 262'142; }

}  // namespace coreward
