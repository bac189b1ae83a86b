#include "policy/plan/host_cgroups.h"

#include <algorithm>

#include <fmt/core.h>

namespace coreward {
namespace {

using MaybeName = std::optional<Setting<CgroupName>>;

// One of the two reservations, from each side.
struct Reservation {
  Role role;
  const char* table;
  const OwnReservation& own;
  const KubeletReservation& kubelet;
  const Amounts& budgeted;
};

Result<Setting<CgroupName>> with_origin(Result<CgroupName> name, const std::string& origin) {
  if (!name) return within(origin, name.error());
  return Setting<CgroupName>{std::move(*name), origin};
}

Result<void> check_apart_from_pods(const Setting<CgroupName>& name, const CgroupName& pods) {
  if (!is_within(name.value.path, pods.path) && !is_within(pods.path, name.value.path)) return {};
  return bad_input(fmt::format(
      "{}: {} nests with the pods cgroup {}, so the limits of one would bind the other; name a cgroup beside it",
      name.origin, name.value.path, pods.path));
}

Result<MaybeName> named_cgroup(const Reservation& reservation, const HostInput& input, Diagnostics& warnings) {
  MaybeName name = TRY(reserved_cgroup(reservation.own, reservation.kubelet, input.naming));
  const MaybeSetting<std::string>& own = reservation.own.cgroup;
  if (!own) return name;
  const Setting<CgroupName> ours = TRY(with_origin(own_cgroup(own->value, input.naming), own->origin));
  if (ours != *name) {
    warnings.push_back(
        {"differs-from-kubelet", fmt::format("{} is {}, but the kubelet enforces {} ({}), which is used instead",
                                             ours.origin, ours.value.path, name->value.path, name->origin)});
  }
  return name;
}

std::set<Kind> written_by_kubelet(const Reservation& reservation) {
  const Enforcement enforcement = reservation.kubelet.enforcement.value;
  std::set<Kind> limits;
  for (const Kind limit : kAmountKinds) {
    const bool enforced =
        enforcement == Enforcement::kAll || (enforcement == Enforcement::kCompressible && limit == Kind::kCpuWeight);
    if (enforced && amount_for(reservation.budgeted, limit)) limits.insert(limit);
  }
  return limits;
}

// One CPU is too little for a whole host, unless the operator insists.
bool pins_by_default(const CpuPools& pools) { return pools.is_chosen && pools.reserved_with_offline.size() >= 2; }

void pin(std::vector<Desired>& values, const CpuPools& pools) {
  if (pools.reserved.empty()) return;
  values.push_back({.resource = {Kind::kCpus},
                    .value = pools.reserved,
                    .reason = "the reserved pool",
                    .from_kubelet = pools.from_kubelet});
}

void add_amounts(std::vector<Desired>& values, const Cgroup& cgroup, const Reservation& reservation, bool has_kubelet,
                 Diagnostics& warnings) {
  const MaybeSetting<std::set<Kind>>& enforce = reservation.own.enforce;
  for (const Kind limit : kAmountKinds) {
    if (!(enforce ? enforce->value : cgroup.kubelet_writes).contains(limit)) continue;
    const bool ours = amount_for(reservation.own.amounts, limit) && !cgroup.kubelet_writes.contains(limit);
    const MaybeSetting<Quantity>& amount = amount_for(ours ? reservation.own.amounts : reservation.budgeted, limit);
    if (!amount) {
      const char* key = limit == Kind::kCpuWeight ? "cpu" : limit == Kind::kMemory ? "memory" : "pids";
      warnings.push_back({"nothing-to-enforce", fmt::format("{} lists {}, but no amount is reserved; set {}.{}",
                                                            enforce->origin, key, reservation.table, key)});
    } else if (std::optional<Desired> want = limit_of(limit, amount->value, "the reservation")) {
      want->from_kubelet = has_kubelet && !ours;
      values.push_back(std::move(*want));
    }
  }
}

// Two roles may name one cgroup. The earlier wins, as kube-reserved does with the kubelet, which writes it last.
void merge_into(Plan& plan, Cgroup added, std::vector<Desired> values) {
  if (values.empty() && !added.kubelet_needs) return;
  const std::string& path = added.name.path;
  const auto same = std::ranges::find_if(plan.cgroups, [&](const Cgroup& one) { return one.name.path == path; });
  if (same == plan.cgroups.end()) return plan.add(std::move(added), std::move(values));
  for (Desired& value : values) {
    const Kind kind = value.kind();
    if (added.kubelet_writes.contains(kind) && !same->kubelet_writes.contains(kind)) plan.drop(kind, path);
    if (plan.find(kind, path) == nullptr) plan.desired.emplace_back(std::move(value)).resource.subject = path;
  }
  same->kubelet_needs = same->kubelet_needs || added.kubelet_needs;
  same->kubelet_writes.merge(added.kubelet_writes);
}

Result<void> add_reserved(Plan& plan, const Reservation& reservation, const HostInput& input) {
  Cgroup cgroup{.role = reservation.role,
                .kubelet_needs = reservation.kubelet.enforcement.value != Enforcement::kNone,
                .kubelet_writes = written_by_kubelet(reservation)};
  std::vector<Desired> values;
  if (pins(reservation.own, input.pools)) pin(values, input.pools);
  add_amounts(values, cgroup, reservation, input.settings.kubelet.has_value(), plan.warnings);

  MaybeName name = TRY(named_cgroup(reservation, input, plan.warnings));
  if (!name && reservation.role == Role::kSystemReserved && input.naming.systemd_is_init && !values.empty()) {
    name = Setting<CgroupName>{{"/system.slice", "system.slice"}, "the default of system_reserved.cgroup"};
  }
  if (!name) {
    const auto& enforce = reservation.own.enforce;
    if (!enforce || enforce->value.empty() || values.empty()) return {};
    return bad_input(
        fmt::format("{}: there is no cgroup to enforce it on; set {}.cgroup", enforce->origin, reservation.table));
  }
  TRY(check_apart_from_pods(*name, input.pods));
  cgroup.name = name->value;
  merge_into(plan, std::move(cgroup), std::move(values));
  return {};
}

Result<void> add_pinned(Plan& plan, const HostInput& input) {
  const OwnSettings& own = input.settings.own;
  Setting<std::vector<std::string>> names{{}, "the default of cgroups.also_pin"};
  bool pinned = pins(own.system_reserved, input.pools);
  if (own.also_pin) {
    names = *own.also_pin;
    pinned = pinned || pins_by_default(input.pools);
  } else if (pinned && input.naming.systemd_is_init) {
    names.value = {"user.slice", "init.scope"};
  }
  for (const std::string& spelled : names.value) {
    const Setting<CgroupName> name = TRY(with_origin(own_cgroup(spelled, input.naming), names.origin));
    TRY(check_apart_from_pods(name, input.pods));
    std::vector<Desired> values;
    if (pinned) pin(values, input.pools);
    merge_into(plan, {.role = Role::kPinned, .name = name.value}, std::move(values));
  }
  return {};
}

}  // namespace

Result<MaybeName> reserved_cgroup(const OwnReservation& own, const KubeletReservation& kubelet, Naming naming) {
  const bool enforced = kubelet.cgroup && kubelet.enforcement.value != Enforcement::kNone;
  if (own.cgroup && !enforced)
    return MaybeName(TRY(with_origin(own_cgroup(own.cgroup->value, naming), own.cgroup->origin)));
  if (!kubelet.cgroup) return MaybeName();
  Result<CgroupName> name = kubelet_cgroup(kubelet.cgroup->value, naming);
  // The kubelet never looks at a name that it does not enforce, so a service there does no harm.
  if (!name && !enforced) name = own_cgroup(kubelet.cgroup->value, naming);
  return MaybeName(TRY(with_origin(std::move(name), kubelet.cgroup->origin)));
}

CgroupName home_of_reservation(Role role, const Settings& settings, Naming naming) {
  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  const bool is_system = role == Role::kSystemReserved;
  const Result<MaybeName> named = is_system
                                      ? reserved_cgroup(settings.own.system_reserved, kubelet.system_reserved, naming)
                                      : reserved_cgroup(settings.own.kube_reserved, kubelet.kube_reserved, naming);
  if (named && *named) return (*named)->value;
  return is_system && naming.systemd_is_init ? CgroupName{kSystemSlice, file_name_of(kSystemSlice)} : CgroupName();
}

std::vector<NamedCgroup> named_cgroups(const Settings& settings, Naming naming, const CgroupName& pods) {
  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  std::vector<NamedCgroup> named{{Role::kPods, pods, "", false}};
  const auto add = [&](Role role, const Result<CgroupName>& name, const std::string& origin, bool kubelet_needs) {
    if (!name) return;
    const auto same = std::ranges::find_if(named, [&](const NamedCgroup& other) { return other.name == *name; });
    if (same == named.end()) return named.push_back({role, *name, origin, kubelet_needs});
    same->kubelet_needs = same->kubelet_needs || kubelet_needs;
  };
  const auto add_reserved = [&](Role role, const KubeletReservation& theirs, const OwnReservation& ours) {
    const Result<MaybeSetting<CgroupName>> name = reserved_cgroup(ours, theirs, naming);
    const bool kubelet_needs = theirs.cgroup && theirs.enforcement.value != Enforcement::kNone;
    if (name && *name) add(role, (*name)->value, (*name)->origin, kubelet_needs);
  };
  add_reserved(Role::kKubeReserved, kubelet.kube_reserved, settings.own.kube_reserved);
  add_reserved(Role::kSystemReserved, kubelet.system_reserved, settings.own.system_reserved);
  if (naming.systemd_is_init) {
    for (const char* slice : {"system.slice", "user.slice"}) add(Role::kPinned, own_cgroup(slice, naming), "", false);
  }
  return named;
}

bool pins(const OwnReservation& own, const CpuPools& pools) {
  return own.enforce ? own.enforce->value.contains(Kind::kCpus) : pins_by_default(pools);
}

Result<void> plan_host_cgroups(const HostInput& input, Plan& plan) {
  const OwnSettings& own = input.settings.own;
  const KubeletSettings kubelet = input.settings.kubelet.value_or(KubeletSettings());
  TRY(add_reserved(plan,
                   {Role::kKubeReserved, "kube_reserved", own.kube_reserved, kubelet.kube_reserved, input.budget.kube},
                   input));
  TRY(add_reserved(
      plan,
      {Role::kSystemReserved, "system_reserved", own.system_reserved, kubelet.system_reserved, input.budget.system},
      input));
  return add_pinned(plan, input);
}

}  // namespace coreward
