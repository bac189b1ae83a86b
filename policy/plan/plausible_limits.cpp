#include "policy/plan/plausible_limits.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "policy/plausible_amount.h"
#include "topology/base/path.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// An idle kubelet or containerd alone needs about this much memory, and a host has more threads than this.
constexpr std::int64_t kLeastMemory = std::int64_t{32} << 20;
constexpr std::int64_t kLeastPids = 100;
// Below this, any amount gives the lowest weight.
constexpr std::int64_t kLeastMilli = 10;
// A bare number from here on was more likely meant as thousandths, unless the machine has twice as many CPUs.
constexpr std::int64_t kSuspectCpus = 50;

bool is_too_little(Kind limit, Quantity amount) {
  if (amount <= Quantity()) return false;
  if (limit == Kind::kCpuWeight) return amount.milli_value() < kLeastMilli;
  return amount.value() < (limit == Kind::kMemory ? kLeastMemory : kLeastPids);
}

std::string in_words(Kind limit, Quantity amount) {
  const auto whole = static_cast<std::size_t>(amount.value());
  if (limit == Kind::kCpuWeight) return fmt::format("{}m of CPU", amount.milli_value());
  if (limit == Kind::kPids) return counted(whole, "task");
  return lacks_its_unit(amount) ? counted(whole, "byte") : human_bytes(whole) + " of memory";
}

// One of the two reservations, with the amounts that count for its cgroup.
struct Claim {
  Plan& plan;
  const Amounts& own;
  const Amounts& budgeted;
  std::string path{};              // empty if it has no cgroup
  const Cgroup* cgroup = nullptr;  // null if nothing is planned there

  const MaybeSetting<Quantity>& amount(Kind limit) const {
    return amount_for(amount_for(own, limit) && !is_written_by_kubelet(limit) ? own : budgeted, limit);
  }
  bool is_written_by_kubelet(Kind limit) const { return cgroup != nullptr && cgroup->kubelet_writes.contains(limit); }
  // Whether this amount, and not the other reservation's, becomes the cgroup's limit.
  bool is_enforced(Kind limit) const {
    if (cgroup == nullptr || !amount(limit)) return false;
    const Desired* const planned = plan.find(limit, path);
    const std::optional<Desired> ours = limit_of(limit, amount(limit)->value, "");
    return ours && (planned != nullptr ? planned->value == ours->value : is_written_by_kubelet(limit));
  }
};

std::array<Claim, 2> claims_of(Plan& plan, const HostInput& input) {
  const auto claim = [&](Role role, const OwnReservation& own, const Amounts& budgeted) {
    const std::string path = home_of_reservation(role, input.settings, input.naming).path;
    return Claim{plan, own.amounts, budgeted, path, plan.cgroup(path)};
  };
  const OwnSettings& own = input.settings.own;
  return {claim(Role::kKubeReserved, own.kube_reserved, input.budget.kube),
          claim(Role::kSystemReserved, own.system_reserved, input.budget.system)};
}

void drop_if_too_little(const Claim& claim, Kind limit, Diagnostics& warnings) {
  const MaybeSetting<Quantity>& amount = claim.amount(limit);
  if (!amount || !is_too_little(limit, amount->value)) return;
  if (!claim.is_enforced(limit)) {
    // Where it was read, such an amount of memory has drawn a warning already.
    if (limit != Kind::kCpuWeight) return;
    return warnings.push_back({kImplausibleAmount, fmt::format("{}: {} is next to nothing; check its unit",
                                                               amount->origin, in_words(limit, amount->value))});
  }
  warnings.push_back(
      {kImplausibleAmount,
       fmt::format("{}: no daemon can live on {}, so coreward does not give {} that limit{}; check its unit, or "
                   "reserve more",
                   amount->origin, in_words(limit, amount->value), claim.path,
                   claim.is_written_by_kubelet(limit) ? ", though the kubelet does" : "")});
  claim.plan.drop(limit, claim.path);
}

void warn_if_too_many_cpus(const MaybeSetting<Quantity>& amount, const Budget& budget, Diagnostics& warnings) {
  if (!amount || amount->value < Quantity::whole(kSuspectCpus) ||
      2 * amount->value.value() <= budget.capacity.cpus.size())
    return;
  warnings.push_back(
      {kImplausibleAmount, fmt::format(R"({0}: {1} whole CPUs are most of this machine; for thousandths write "{1}m")",
                                       amount->origin, amount->value.value())});
}

// A limit binds all that is below it, so `inner` could never use its reservation.
void make_room(const Claim& inner, const Claim& outer, Kind limit, Diagnostics& warnings) {
  if (inner.path.empty() || !outer.is_enforced(limit) || !is_within(inner.path, outer.path)) return;
  const MaybeSetting<Quantity>& needed = inner.amount(limit);
  const Setting<Quantity>& room = *outer.amount(limit);
  if (!needed || is_too_little(limit, room.value) || needed->value < room.value) return;
  if (inner.path == outer.path && needed->value == room.value) return;
  const Quantity both = room.value + needed->value;
  const bool is_ours = !outer.is_written_by_kubelet(limit);
  warnings.push_back(
      {"reservation-does-not-fit",
       fmt::format(
           "{} reserves {} in {}, but {} allows all of {} only {}{}; give each a cgroup beside the other",
           needed->origin, in_words(limit, needed->value), inner.path, room.origin, outer.path,
           in_words(limit, room.value),
           is_ours ? ", so that limit is raised to " + in_words(limit, both) : ", and the kubelet enforces that")});
  if (!is_ours) return;
  Desired& planned = *outer.plan.find(limit, outer.path);
  Desired raised = *limit_of(limit, both, "both reservations");
  planned.value = std::move(raised.value);
  planned.reason = std::move(raised.reason);
}

void drop_if_pods_cannot_live(Plan& plan, const Cgroup& pods, Kind limit) {
  const Desired* const want = plan.find(limit, pods.name.path);
  if (want == nullptr) return;
  const Quantity left = Quantity::whole(static_cast<std::int64_t>(std::get<std::uint64_t>(want->value)));
  if (!is_too_little(limit, left)) return;
  plan.warnings.push_back(
      {kImplausibleAmount,
       fmt::format("the reservations leave pods only {} ({}), so coreward does not give {} that limit{}; reserve less",
                   in_words(limit, left), want->reason, pods.name.path,
                   pods.kubelet_writes.contains(limit) ? ", though the kubelet does" : "")});
  plan.drop(limit, pods.name.path);
}

}  // namespace

void keep_limits_plausible(Plan& plan, const HostInput& input) {
  const std::array<Claim, 2> claims = claims_of(plan, input);
  for (const Kind limit : {Kind::kMemory, Kind::kPids}) {
    make_room(claims[0], claims[1], limit, plan.warnings);
    make_room(claims[1], claims[0], limit, plan.warnings);
    if (plan.pods_cgroup) drop_if_pods_cannot_live(plan, plan.cgroups.front(), limit);
  }
  for (const Claim& claim : claims) {
    for (const Kind limit : kAmountKinds) drop_if_too_little(claim, limit, plan.warnings);
  }
  const Settings& settings = input.settings;
  // A list of reserved CPUs takes the place of the amounts.
  if (settings.kubelet ? !settings.kubelet->reserved_cpus : input.pools.reserved_with_offline.empty()) {
    for (const Claim& claim : claims) warn_if_too_many_cpus(claim.budgeted.cpu, input.budget, plan.warnings);
  }
  plan.drop_unused_cgroups();
}

}  // namespace coreward
