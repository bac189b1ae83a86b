#include "policy/plan/cpu_pools.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "policy/placement/picker.h"

namespace coreward {
namespace {

Result<CpuSet> listed_cpus(const Machine& machine, const Setting<CpuSet>& list) {
  if (const CpuSet absent = list.value - machine.present; !absent.empty()) {
    return bad_input(fmt::format("{}: this machine has no CPU {}; choose from {}", list.origin, absent.str(),
                                 machine.present.str()));
  }
  if (const CpuSet isolated = list.value & machine.isolated_online_or_not(); !isolated.empty()) {
    return bad_input(fmt::format("{}: CPU {} is isolated by isolcpus, and cannot be reserved; choose from {}",
                                 list.origin, isolated.str(), (machine.online - machine.kernel_isolated).str()));
  }
  return list.value;
}

// Picks CPUs in order of NUMA node and core. A core with an isolated thread comes last in its node, because the host
// would disturb that thread. With `spread`, the nodes give one core each in turn.
Result<CpuSet> counted_cpus(const Machine& machine, const Setting<int>& count, bool spread, const CpuSet& earlier) {
  const CpuSet isolated = machine.isolated_online_or_not();
  if (earlier.size() == count.value && !earlier.intersects(isolated)) return earlier;

  struct Candidate {
    int turn = 0;
    int node;
    bool is_split;
    int core;
    int cpu;

    auto operator<=>(const Candidate&) const = default;  // NOLINT(modernize-use-nullptr): it compares with 0
  };
  const CpuSet split_cores = machine.whole_cores(isolated);
  std::vector<Candidate> order;
  for (const Cpu& cpu : machine.cpus) {
    if (isolated.contains(cpu.id)) continue;
    order.push_back({.node = cpu.node.value_or(kMaxCpus),
                     .is_split = split_cores.contains(cpu.id),
                     .core = cpu.core.value_or(cpu.id),
                     .cpu = cpu.id});
  }
  if (static_cast<std::size_t>(count.value) > order.size()) {
    return bad_input(fmt::format("{}: {} CPUs exceed the {} that are online and not isolated; reserve fewer",
                                 count.origin, count.value, order.size()));
  }
  std::ranges::sort(order);
  for (std::size_t i = 1; spread && i < order.size(); ++i) {
    const Candidate& last = order[i - 1];
    if (order[i].node == last.node) order[i].turn = last.turn + (order[i].core == last.core ? 0 : 1);
  }
  std::ranges::sort(order);
  CpuSet picked;
  for (int i = 0; i < count.value; ++i) picked.insert(order[static_cast<std::size_t>(i)].cpu);
  return picked;
}

Result<CpuSet> static_policy_pick(const Machine& machine, const KubeletSettings& kubelet, const CpuSet& earlier) {
  Quantity total;
  std::string origin = kubelet.static_policy.origin;
  for (const KubeletReservation* reservation : {&kubelet.kube_reserved, &kubelet.system_reserved}) {
    if (!reservation->amounts.cpu) continue;
    total = total + reservation->amounts.cpu->value;
    origin = reservation->amounts.cpu->origin;
  }
  if (total.value() == 0) {
    return bad_input(kubelet.static_policy.origin +
                     ": the static policy needs reserved CPUs; set reservedSystemCPUs, or cpu in kubeReserved");
  }
  if (earlier.size() == total.value()) return earlier;
  if (total.value() > machine.online.size()) {
    return bad_input(fmt::format("{}: {} reserved CPUs exceed the capacity of {}; reserve fewer", origin, total.str(),
                                 machine.online.size()));
  }
  return *pick_cpus(PickTopology(machine, View::kKubelet), machine.online, static_cast<int>(total.value()),
                    kubelet.cpu_options.value);
}

Result<CpuPools> reserved_by_kubelet_settings(const Machine& machine, const KubeletSettings& kubelet,
                                              Baseline& baseline, Diagnostics& warnings) {
  CpuPools pools;
  pools.from_kubelet = true;
  if (kubelet.reserved_cpus) {
    const auto& [list, origin] = *kubelet.reserved_cpus;
    if (const CpuSet missing = list - machine.online; !missing.empty()) {
      warnings.push_back(
          {"kubelet-reserved-not-online",
           fmt::format("{}: CPU {} is not online, and the kubelet will not start until it is", origin, missing.str())});
    }
    // The isolated CPUs are in that list only so that the scheduler does not count them. They are not for the host.
    pools.reserved_with_offline = (list & machine.present) - machine.kernel_isolated;
    pools.reserved_source = origin;
    pools.is_chosen = true;
    if (kubelet.static_policy.value) pools.kubelet_reserved = list;
  } else if (kubelet.static_policy.value) {
    baseline.kubelet_picked = TRY(static_policy_pick(machine, kubelet, baseline.kubelet_picked));
    pools.kubelet_reserved = baseline.kubelet_picked;
    pools.reserved_with_offline = baseline.kubelet_picked - machine.isolated_online_or_not();
    pools.reserved_source = kubelet.static_policy.origin;
  }
  return pools;
}

// The kubelet's list may name the isolated CPUs as well, which is no disagreement.
void warn_of_other_sources(const Machine& machine, const Settings& settings, const CpuPools& pools,
                           Diagnostics& warnings) {
  const auto compare = [&](const MaybeSetting<CpuSet>& other, const CpuSet& ignored) {
    if (!other || other->value - ignored == pools.reserved_with_offline - ignored) return;
    warnings.push_back(
        {"reserved-sources-differ",
         fmt::format("the reserved CPUs are {} by {}, which is used, but {} by {}; make them agree",
                     pools.reserved_with_offline.shown(), pools.reserved_source, other->value.str(), other->origin)});
  };
  compare(settings.openshift_cpus, {});
  if (settings.kubelet && !pools.from_kubelet) compare(settings.kubelet->reserved_cpus, machine.kernel_isolated);
}

Result<CpuPools> choose_reserved(const Machine& machine, const Settings& settings, Baseline& baseline,
                                 Diagnostics& warnings) {
  CpuPools pools;
  if (settings.kubelet) pools = TRY(reserved_by_kubelet_settings(machine, *settings.kubelet, baseline, warnings));
  const OwnSettings& own = settings.own;
  const MaybeSetting<CpuSet>& openshift = settings.openshift_cpus;
  if (own.reserved_cpus) {
    pools.reserved_with_offline = TRY(listed_cpus(machine, *own.reserved_cpus));
    pools.reserved_source = own.reserved_cpus->origin;
  } else if (own.reserved_count) {
    const bool spread = own.reserved_spread && own.reserved_spread->value;
    if (std::exchange(baseline.counted_is_spread, spread) != spread) baseline.counted = {};
    pools.reserved_with_offline = baseline.counted =
        TRY(counted_cpus(machine, *own.reserved_count, spread, baseline.counted));
    pools.reserved_source = own.reserved_count->origin;
  } else if (openshift && (pools.kubelet_reserved.empty() || pools.kubelet_reserved.includes(openshift->value))) {
    // If OpenShift's file names CPUs that the static policy hands out, we keep the policy's set instead of failing.
    pools.reserved_with_offline = TRY(listed_cpus(machine, *openshift));
    pools.reserved_source = openshift->origin;
  } else {
    return pools;
  }
  pools.is_chosen = true;
  pools.from_kubelet = false;
  if (!pools.kubelet_reserved.empty() && !pools.kubelet_reserved.includes(pools.reserved_with_offline)) {
    return bad_input(
        fmt::format("{}: CPU {} is outside {}, which the kubelet's static policy reserves, so it could be given "
                    "to a container; choose from that set, or change reservedSystemCPUs",
                    pools.reserved_source, (pools.reserved_with_offline - pools.kubelet_reserved).str(),
                    pools.kubelet_reserved.str()));
  }
  return pools;
}

}  // namespace

Result<CpuPools> divide_cpus(const Machine& machine, const Settings& settings, Baseline& baseline,
                             Diagnostics& warnings) {
  CpuPools pools = TRY(choose_reserved(machine, settings, baseline, warnings));
  warn_of_other_sources(machine, settings, pools, warnings);
  pools.isolated = machine.isolated();
  pools.reserved = pools.reserved_with_offline & machine.online;
  pools.shared = machine.online - pools.reserved - pools.isolated;

  if (const CpuSet offline = pools.reserved_with_offline - machine.online; !offline.empty()) {
    warnings.push_back(
        {"reserved-offline", fmt::format("reserved CPU {} is offline and left out{}", offline.str(),
                                         pools.reserved.empty() ? "; nothing is pinned until one returns" : "")});
  }
  // The static policy hands out isolated CPUs too. OpenShift can isolate all that it does not reserve.
  const bool has_static_cpus = !pools.kubelet_reserved.empty() && !pools.kubelet_reserved.includes(machine.online);
  const bool has_exclusive_cpus = settings.own.isolated.is_exclusive() && !pools.isolated.empty();
  if (pools.shared.empty() && !pools.reserved.empty() && !has_static_cpus && !has_exclusive_cpus) {
    // This is an error in the settings only if it would also be so with the CPUs that were online at the baseline.
    if ((baseline.cpus - pools.reserved_with_offline - machine.isolated_online_or_not()).empty()) {
      const bool could_use_isolated = settings.own.pods.places() && !pools.isolated.empty();
      return bad_input(fmt::format("{}: reserving {} leaves pods no CPU; reserve fewer{}", pools.reserved_source,
                                   pools.reserved.str(),
                                   could_use_isolated ? ", or set isolated.exclusive = true" : ""));
    }
    warnings.push_back({"shared-offline", "every shared CPU is offline, so pods run on the reserved ones"});
  }
  return pools;
}

}  // namespace coreward
