#include "agent/nri/runtime.h"

#include <algorithm>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {

std::int64_t request_milli_of(std::uint64_t shares, std::int64_t quota, std::uint64_t period) {
  constexpr std::uint64_t kMostShares = shares_of_milli(std::numeric_limits<std::int64_t>::max());
  if (shares <= shares_of_milli(0)) return 0;
  const auto milli = static_cast<std::int64_t>((std::min(shares, kMostShares) * 1000 + 1023) / 1024);
  // Shares end at 256 CPUs. Beyond that only the limit tells, which for a Guaranteed pod is the request.
  if (shares < kMostShares || quota <= 0 || period == 0) return milli;
  return static_cast<std::int64_t>(
      std::clamp<__int128_t>(__int128_t{quota} * 1000 / period, milli, __int128_t{kMaxCpus} * 1000));
}

std::optional<CgroupName> cgroup_below(const CgroupName& pods, std::string_view spelled) {
  const Naming naming = pods.is_slice() ? Naming{CgroupDriver::kSystemd, true} : Naming{CgroupDriver::kCgroupfs, false};
  const std::vector<std::string_view> parts = split(spelled, ':');
  Result<CgroupName> cgroup = own_cgroup(parts[0], naming);
  if (cgroup && parts.size() > 1) {
    if (parts.size() != 3 || !pods.is_slice()) return std::nullopt;
    cgroup = own_cgroup(fmt::format("{}/{}-{}.scope", cgroup->path, parts[1], parts[2]), naming);
  }
  if (!cgroup || cgroup->path == pods.path || !is_within(cgroup->path, pods.path)) return std::nullopt;
  return *cgroup;
}

}  // namespace coreward
