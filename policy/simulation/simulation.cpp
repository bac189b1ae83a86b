#include "policy/simulation/simulation.h"

#include <algorithm>
#include <list>

#include <fmt/core.h>

#include "policy/placement/isolated.h"
#include "policy/placement/ledger.h"
#include "policy/placement/picker.h"
#include "policy/simulation/static_policy.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

std::string key_of(const PodSpec& pod) { return pod.namespace_name + "/" + pod.name + "/" + pod.workload; }

// A model of the kubelet's device manager, which follows our device plugin's preferred allocation. See
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/devicemanager/manager.go.
class DeviceManager {
 public:
  DeviceManager(CpuSet offered, IsolatedSettings settings)
      : free_(std::move(offered)), settings_(std::move(settings)) {}

  // Returns each container's devices. Those of a finished init container are reused before any free one.
  Granted<std::vector<CpuSet>> admit(const PickTopology& topology, const PodSpec& spec) {
    std::vector<CpuSet> grants;
    CpuSet taken;
    CpuSet reusable;
    for (const ContainerSpec& container : spec.containers) {
      const auto count = static_cast<int>(std::min<std::int64_t>(container.isolated_cpus, kMaxCpus + 1));
      const std::optional<CpuSet> grant = count == 0 ? CpuSet()
                                          : count <= reusable.size()
                                              ? pick_isolated(topology, reusable, {}, count)
                                              : pick_isolated(topology, free_ - taken, reusable, count);
      if (!grant) {
        const CpuSet available = (free_ - taken) | reusable;
        return refused_container(container, with_free_cpus(shortage(container, available.size()), topology, available));
      }
      taken |= *grant;
      reusable = container.kind == ContainerSpec::Kind::kInit ? reusable | *grant : reusable - *grant;
      grants.push_back(*grant);
    }
    free_ -= taken;
    taken_[key_of(spec)] = std::move(taken);
    return grants;
  }
  void remove(const PodSpec& spec) {
    if (const auto taken = taken_.extract(key_of(spec))) free_ |= taken.mapped();
  }

 private:
  Refusal shortage(const ContainerSpec& container, int available) const {
    return {"OutOf" + settings_.resource_name(),
            fmt::format("it needs {} isolated CPUs, and {}", container.isolated_cpus,
                        settings_.offers() ? fmt::format("{} are free", available)
                                           : "none is offered; set isolated.offer = true")};
  }

  CpuSet free_;
  IsolatedSettings settings_;
  std::map<std::string, CpuSet> taken_;
};

// Drives the ledger with the events that a runtime would send.
class LedgerManager {
 public:
  static constexpr Pinner kPinner = Pinner::kPlacement;

  LedgerManager(PlacementRules rules, const OwnSettings& settings)
      : devices_(rules.offered, settings.isolated), ledger_(std::move(rules)) {}

  Granted<void> admit(const PodSpec& spec, PlacedPod& placed) {
    const Granted<std::vector<CpuSet>> grants = devices_.admit(ledger_.rules().topology, spec);
    if (!grants) return tl::unexpected(grants.error());
    // The runtime tells a pod's overhead apart from its request.
    const PodFacts facts{.uid = key_of(spec),
                         .namespace_name = spec.namespace_name,
                         .name = spec.name,
                         .guaranteed = spec.guaranteed,
                         .infrastructure = spec.infrastructure,
                         .request_milli = placed.request_milli - spec.overhead.cpu_milli};
    for (std::size_t i = 0; i < spec.containers.size(); ++i) {
      const ContainerSpec& container = spec.containers[i];
      // For a container without a CPU request, the kubelet passes the pod-level request to the runtime.
      const bool inherits = container.cpu_milli == 0 && spec.pod_level && spec.guaranteed;
      const std::int64_t milli = inherits ? spec.pod_level->cpu_milli : container.cpu_milli;
      const ContainerFacts created{
          .id = container.name, .name = container.name, .request_milli = milli, .granted = (*grants)[i]};
      if (const Granted<void> started = ledger_.start(facts, created); !started) {
        remove(spec, placed);
        return refused_container(container, started.error());
      }
      const Ledger::Pod& pod = ledger_.pods().at(facts.uid);
      const Ledger::Container& running = pod.running.at(container.name);
      placed.containers.push_back({.name = container.name,
                                   .pool = Ledger::pool_of(pod, running),
                                   .cpus = ledger_.cpus_of(pod, running),
                                   .shortfall = shortfall_of(pod, running)});
      placed.holds = pod.held;
      if (container.kind == ContainerSpec::Kind::kInit) ledger_.stop(facts.uid, container.name);
    }
    // A container with a request of its own takes the CPUs from an earlier one that has only the pod's.
    for (PlacedContainer& container : placed.containers) {
      const Ledger::Pod& pod = ledger_.pods().at(facts.uid);
      if (const auto running = pod.running.find(container.name); running != pod.running.end())
        container.pool = Ledger::pool_of(pod, running->second);
    }
    return {};
  }
  void remove(const PodSpec& spec, const PlacedPod& /*placed*/) {
    ledger_.remove_pod(key_of(spec));
    devices_.remove(spec);
  }
  const CpuSet& shared() const { return ledger_.shared(); }

 private:
  DeviceManager devices_;
  Ledger ledger_;
};

Granted<void> check_node_is_large_enough(const PodSpec& spec, const PlacedPod& placed, const Allocatable& allocatable) {
  if (placed.request_milli > allocatable.cpu_milli) {
    return admission_error("OutOfcpu", fmt::format("it requests {}m, and the node's allocatable is {}m",
                                                   placed.request_milli, allocatable.cpu_milli));
  }
  if (const std::int64_t memory = spec.request(&ContainerSpec::memory_bytes);
      memory > allocatable.memory_bytes.value_or(memory)) {
    return admission_error("OutOfmemory", fmt::format("it requests {} bytes, and the node's allocatable is {}", memory,
                                                      *allocatable.memory_bytes));
  }
  return {};
}

// We cannot know which pod the scheduler would send elsewhere, so too large a sum is only a warning.
void warn_of_totals(Simulation& simulation, const std::vector<const PodSpec*>& admitted,
                    const Allocatable& allocatable) {
  std::int64_t cpu_milli = 0;
  std::int64_t memory_bytes = 0;
  for (const PodSpec* pod : admitted) {
    cpu_milli += pod->request(&ContainerSpec::cpu_milli);
    memory_bytes = saturating_sum(memory_bytes, pod->request(&ContainerSpec::memory_bytes));
  }
  const auto warn = [&](const std::string& amounts) {
    simulation.warnings.push_back(
        {"requests-exceed-allocatable",
         "the pods request " + amounts + " allocatable, so the scheduler would not send them all here"});
  };
  if (cpu_milli > allocatable.cpu_milli) warn(fmt::format("{}m of CPU, with {}m", cpu_milli, allocatable.cpu_milli));
  if (memory_bytes > allocatable.memory_bytes.value_or(memory_bytes))
    warn(fmt::format("{} bytes of memory, with {}", memory_bytes, *allocatable.memory_bytes));
  if (memory_bytes > 0 && !allocatable.memory_bytes)
    simulation.warnings.push_back({"not-checked", "the node's memory is unknown, so the pods' may not fit"});
}

QosClass qos_class_of(const PodSpec& spec) {
  const auto asks = [](const ContainerSpec& one) {
    return one.cpu_milli > 0 || one.memory_bytes > 0 || one.cpu_limit_milli > 0;
  };
  if (spec.guaranteed) return QosClass::kGuaranteed;
  return spec.pod_level || std::ranges::any_of(spec.containers, asks) ? QosClass::kBurstable : QosClass::kBestEffort;
}

// `placed` has the pod's containers in the order of `spec`, or none if it was refused.
void give_reasons(const PodSpec& spec, Pinner pinner, PlacedPod& placed) {
  const QosClass qos = qos_class_of(spec);
  const bool pod_wants = placed.holds.empty() && (spec.guaranteed || !spec.tuning.empty());
  for (std::size_t i = 0; i < placed.containers.size(); ++i) {
    PlacedContainer& container = placed.containers[i];
    const ContainerSpec& own = spec.containers[i];
    if (container.pool == Pool::kExclusive || container.pool == Pool::kIsolated) continue;
    container.why_not_pinned = why_not_pinned({.pinner = pinner,
                                               .qos = qos,
                                               .spoiler = spec.spoiler,
                                               .cpu_milli = own.cpu_milli,
                                               .has_pod_level = spec.pod_level.has_value(),
                                               .is_infrastructure = spec.infrastructure,
                                               .is_virtual_machine = spec.is_virtual_machine});
    const std::int64_t of_pod = spec.pod_level && own.cpu_milli == 0 ? spec.pod_level->cpu_milli : 0;
    container.seems_to_want_cpus =
        std::max({own.cpu_milli, own.cpu_limit_milli, of_pod}) >= 1000 ||
        (pod_wants && own.kind == ContainerSpec::Kind::kApp && container.pool == Pool::kShared);
  }
}

template <class Manager>
Simulation run(const std::vector<PodSpec>& specs, Manager manager, const Allocatable& allocatable,
               const PlacementRules& rules, NodeResources resources, PodAdmission admission) {
  using Entries = std::list<std::pair<const PodSpec*, PlacedPod>>;
  Entries entries;
  std::map<std::string, Entries::iterator> by_name;
  for (const PodSpec& spec : specs) {
    if (const auto earlier = by_name.find(key_of(spec)); earlier != by_name.end()) {
      const auto& [earlier_spec, earlier_placed] = *earlier->second;
      if (*earlier_spec == spec && !earlier_placed.refusal) continue;
      if (!earlier_placed.refusal) {
        resources.remove(*earlier_spec);
        admission.remove(*earlier_spec);
      }
      manager.remove(*earlier_spec, earlier_placed);
      entries.erase(earlier->second);
      by_name.erase(earlier);
    }
    if (spec.deleted) continue;
    const PlacedPod unplaced{.namespace_name = spec.namespace_name,
                             .name = spec.name,
                             .request_milli = spec.request(&ContainerSpec::cpu_milli)};
    PlacedPod placed = unplaced;
    Granted<void> admitted = admission.check(spec).and_then([&] { return manager.admit(spec, placed); });
    if (admitted) {
      admitted = check_node_is_large_enough(spec, placed, allocatable).and_then([&] { return resources.admit(spec); });
      if (!admitted) manager.remove(spec, placed);
    }
    if (admitted) {
      admission.add(spec);
    } else {
      placed = unplaced;
      placed.refusal = admitted.error();
    }
    by_name[key_of(spec)] = entries.emplace(entries.end(), &spec, std::move(placed));
  }

  Simulation simulation{.shared = manager.shared()};
  const CpuSet shared_nodes = rules.topology.nodes_of(simulation.shared);
  std::vector<const PodSpec*> admitted;
  for (auto& [spec, placed] : entries) {
    for (PlacedContainer& container : placed.containers) {
      if (container.pool == Pool::kShared) container.cpus = simulation.shared;
      container.nodes = container.pool == Pool::kShared ? shared_nodes : rules.topology.nodes_of(container.cpus);
      if (container.shortfall) simulation.warnings.push_back(*container.shortfall);
    }
    give_reasons(*spec, Manager::kPinner, placed);
    if (!placed.refusal) admitted.push_back(spec);
    simulation.pods.push_back(std::move(placed));
  }
  warn_of_totals(simulation, admitted, allocatable);
  std::ranges::move(resources.warnings(), std::back_inserter(simulation.warnings));
  std::ranges::move(admission.warnings(), std::back_inserter(simulation.warnings));
  if (resources.has_granted_devices() && rules.topology.units(kNode).size() > 1) {
    simulation.warnings.push_back(
        {"not-checked",
         "the kubelet chooses which devices a container gets, so its CPUs may be on another NUMA node than shown"});
  }
  return simulation;
}

// The CPUs that the static policy would reserve: by the kubelet's own settings if they tell, and otherwise by ours.
CpuSet reserved_by_kubelet(const Machine& machine, const KubeletSettings& kubelet, const Plan& plan,
                           const CpuOptions& options) {
  if (kubelet.reserved_cpus) return kubelet.reserved_cpus->value;
  if (kubelet.static_policy.value) return plan.baseline.kubelet_picked;
  if (!plan.pools.reserved.empty()) return plan.pools.reserved;
  const auto count = static_cast<int>(plan.baseline.cpus.size() - plan.allocatable.cpu_milli / 1000);
  return pick_cpus(PickTopology(machine, View::kKubelet), machine.online, count, options).value_or(CpuSet());
}

}  // namespace

Result<Simulation> simulate(const std::vector<PodSpec>& pods, const Machine& machine, const Settings& settings,
                            const Plan& plan, Policy policy, const Result<DeviceCounts>& devices,
                            const PodLimits& limits) {
  constexpr const char* kNoReserved =
      "there is no reserved CPU, which placement and the static policy both need; set cpus.reserved or "
      "cpus.reserved_count";
  PlacementRules rules = make_placement_rules(machine, plan.pools, settings);
  const PodAdmission admission(machine, settings.kubelet, limits, /*has_static_policy=*/policy == Policy::kKubelet);
  const auto with_caveat = [&](Simulation simulation) {
    simulation.assumes_placement = policy == Policy::kCoreward && !settings.own.pods.places();
    if (settings.unknown_kubelet) {
      simulation.warnings.push_back(
          {"not-checked", "the kubelet's settings are unknown, so its reservations and policies are not simulated"});
    }
    return simulation;
  };
  if (policy == Policy::kCoreward) {
    if (plan.pools.reserved.empty()) return bad_input(kNoReserved);
    return with_caveat(
        run(pods, LedgerManager(rules, settings.own), plan.allocatable, rules, {machine, devices}, admission));
  }
  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  if (kubelet.static_policy.value) rules.allocation.options = kubelet.cpu_options.value;
  const CpuSet reserved = reserved_by_kubelet(machine, kubelet, plan, rules.allocation.options);
  if (reserved.empty()) return bad_input(kNoReserved);
  Allocatable allocatable = plan.allocatable;
  // With no kubelet configuration our plan leaves isolated CPUs out of allocatable, but a stock kubelet counts them.
  if (!settings.kubelet) allocatable.cpu_milli = std::int64_t{(machine.online - reserved).size()} * 1000;
  return with_caveat(
      run(pods, StaticPolicy(machine, reserved, rules.allocation), allocatable, rules, {machine, devices}, admission));
}

}  // namespace coreward
