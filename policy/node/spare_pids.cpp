#include "policy/node/spare_pids.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "policy/plan/unknown.h"

namespace coreward {
namespace {

constexpr std::uint64_t kStep = 1000;

// With a hundred shims the host may use more than its twentieth. It then keeps between half a step and two steps beyond
// its use, up to a quarter of all.
std::uint64_t with_room_for_host(std::uint64_t limit, std::uint64_t present, std::uint64_t capacity,
                                 std::uint64_t host) {
  const std::uint64_t least = std::min(host + kStep / 2, capacity / 4);
  const std::uint64_t kept = capacity - std::min(capacity, present);
  const bool is_earlier_step = present < limit && kept % kStep == 0 && host + kStep / 2 + kStep / 4 > capacity - limit;
  if (is_earlier_step && kept >= least && kept <= host + 2 * kStep) return present;
  return limit + least <= capacity ? limit : capacity - std::min((least + kStep - 1) / kStep * kStep, capacity / 4);
}

}  // namespace

void fit_pids_limit_to_use(const Inputs& node, Plan& plan) {
  Desired* const desired = plan.find(Kind::kPids, plan.pods_cgroup->path);
  const auto found = node.pods_pids.find(plan.pods_cgroup->path);
  if (desired == nullptr || found == node.pods_pids.end()) return;
  const auto warn = [&](const Error& error, const char* consequence) {
    plan.warnings.push_back({kNodeUnreadable, error.message + consequence});
    return plan.warnings.back().message;
  };
  if (!found->second) {
    desired->held_because = warn(found->second.error(), ", so the pods' limit on process ids stays as it is");
    return;
  }
  // Until the pods cgroup has the pids controller, nothing tells its tasks from the host's.
  if (!*found->second) return;
  const std::uint64_t pods = **found->second;
  const std::uint64_t capacity = std::max(plan.baseline.pids.value_or(0), pods);
  const Value now = node.values.at(desired->resource).value_or(std::nullopt).value_or(kUnlimited);
  const std::uint64_t present = std::holds_alternative<std::uint64_t>(now) ? std::get<std::uint64_t>(now) : kUnlimited;

  auto& limit = std::get<std::uint64_t>(desired->value);
  const OwnSettings& own = node.settings.own;
  const bool follows_host = !own.system_reserved.amounts.pids && !own.kube_reserved.amounts.pids;
  if (follows_host && !node.threads) {
    const std::string why = warn(node.threads.error(), ", so the pods' limit on process ids does not rise");
    if (present < limit) desired->held_because = why;
  } else if (follows_host && *node.threads) {
    const std::uint64_t host = **node.threads - std::min(**node.threads, pods);
    const std::uint64_t lowered = with_room_for_host(limit, present, capacity, host);
    if (std::exchange(limit, lowered) != lowered)
      desired->reason += fmt::format(", and less since the host uses {}", host);
  }
  // A kubelet that starts lifts the limit to the capacity, and a fork bomb may pass ours before we are back. The limit
  // then stops it a third of the way through what is left, and returns to its place once the use has fallen.
  const std::uint64_t reachable = std::min(present, pods + (capacity - pods) / 3);
  if (reachable <= limit) return;
  limit = reachable;
  desired->reason += fmt::format(", and more while the pods use {}", pods);
}

}  // namespace coreward
