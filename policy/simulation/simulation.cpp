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

// The kubelet's device manager, with our plugin's preference.
class Devices {
 public:
  Devices(CpuSet offered, IsolatedSettings settings) : free_(std::move(offered)), settings_(std::move(settings)) {}

  // For each container. What a plain init container had goes to later ones first.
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
      if (!grant) return tl::unexpected(shortage(container, (free_ - taken).size() + reusable.size()));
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
            fmt::format("container {}: it needs {} isolated CPUs, and {}", container.name, container.isolated_cpus,
                        settings_.offers() ? fmt::format("{} are free", available)
                                           : "none is offered; set isolated.offer = true")};
  }

  CpuSet free_;
  IsolatedSettings settings_;
  std::map<std::string, CpuSet> taken_;
};

// Drives the ledger with the events that a runtime would send.
class Ours {
 public:
  Ours(PlacementRules rules, const OwnSettings& settings)
      : devices_(rules.offered, settings.isolated), ledger_(std::move(rules)) {}

  Granted<void> admit(const PodSpec& spec, PlacedPod& placed) {
    const Granted<std::vector<CpuSet>> grants = devices_.admit(ledger_.rules().topology, spec);
    if (!grants) return tl::unexpected(grants.error());
    const PodFacts facts{key_of(spec),    spec.namespace_name, spec.name,
                         spec.guaranteed, spec.infrastructure, placed.request_milli};
    for (std::size_t i = 0; i < spec.containers.size(); ++i) {
      const ContainerSpec& container = spec.containers[i];
      const CpuSet& granted = (*grants)[i];
      // That is what the kubelet passes to the runtime.
      const bool inherits = container.cpu_milli == 0 && spec.pod_level && spec.guaranteed;
      const std::int64_t milli = inherits ? spec.pod_level->cpu_milli : container.cpu_milli;
      if (const Granted<void> started = ledger_.start(facts, {container.name, container.name, milli, {}, granted});
          !started) {
        remove(spec, placed);
        return tl::unexpected(
            Refusal{started.error().reason, fmt::format("container {}: {}", container.name, started.error().detail)});
      }
      const Ledger::Pod& pod = ledger_.pods().at(facts.uid);
      const Ledger::Container& running = pod.running.at(container.name);
      placed.containers.push_back(
          {container.name, Ledger::pool_of(pod, running), ledger_.cpus_of(pod, running), shortfall_of(pod, running)});
      placed.holds = pod.held;
      if (container.kind == ContainerSpec::Kind::kInit) ledger_.stop(facts.uid, container.name);
    }
    return {};
  }
  void remove(const PodSpec& spec, const PlacedPod& /*placed*/) {
    ledger_.remove_pod(key_of(spec));
    devices_.remove(spec);
  }
  const CpuSet& shared() const { return ledger_.shared(); }

 private:
  Devices devices_;
  Ledger ledger_;
};

class Theirs {
 public:
  explicit Theirs(StaticPolicy policy) : policy_(std::move(policy)) {}

  Granted<void> admit(const PodSpec& spec, PlacedPod& placed) {
    const Granted<std::vector<CpuSet>> assigned = policy_.admit(spec);
    if (!assigned) return tl::unexpected(assigned.error());
    for (std::size_t i = 0; i < assigned->size(); ++i) {
      const CpuSet& cpus = (*assigned)[i];
      placed.containers.push_back({spec.containers[i].name, cpus.empty() ? Pool::kShared : Pool::kExclusive, cpus});
      placed.holds |= cpus;
    }
    return {};
  }
  void remove(const PodSpec& /*spec*/, const PlacedPod& placed) { policy_.release(placed.holds); }
  const CpuSet& shared() const { return policy_.default_set(); }

 private:
  StaticPolicy policy_;
};

// The kubelet offers each pool whole, under the shortest spelling of its page size.
std::int64_t huge_page_capacity(const Machine& machine, std::string_view resource) {
  for (const HugePagePool& pool : machine.huge_pages) {
    if (resource == "hugepages-" + human_bytes(pool.page_bytes))
      return static_cast<std::int64_t>(pool.page_bytes * pool.pages);
  }
  return 0;
}

std::string huge_page_amount(std::int64_t bytes) {
  return bytes == 0 ? "none" : human_bytes(static_cast<std::uint64_t>(bytes));
}

Granted<void> check_node_is_large_enough(const PodSpec& spec, const PlacedPod& placed, const Allocatable& allocatable,
                                         const Machine& machine) {
  for (const auto& [resource, bytes] : spec.huge_page_requests()) {
    if (const std::int64_t capacity = huge_page_capacity(machine, resource); bytes > capacity) {
      return tl::unexpected(
          Refusal{"OutOf" + resource, fmt::format("it requests {} of these huge pages, and the node has {}",
                                                  huge_page_amount(bytes), huge_page_amount(capacity))});
    }
  }
  if (placed.request_milli > allocatable.cpu_milli) {
    return tl::unexpected(Refusal{"OutOfcpu", fmt::format("it requests {}m, and the node's allocatable is {}m",
                                                          placed.request_milli, allocatable.cpu_milli)});
  }
  if (const std::int64_t memory = spec.request(&ContainerSpec::memory_bytes);
      memory > allocatable.memory_bytes.value_or(memory)) {
    return tl::unexpected(Refusal{"OutOfmemory", fmt::format("it requests {} bytes, and the node's allocatable is {}",
                                                             memory, *allocatable.memory_bytes)});
  }
  return {};
}

// Which of several pods the scheduler would send elsewhere is its choice, so too large a sum is only a warning.
void warn_of_totals(Simulation& simulation, const std::vector<const PodSpec*>& admitted, const Allocatable& allocatable,
                    const Machine& machine) {
  std::int64_t cpu_milli = 0;
  std::int64_t memory_bytes = 0;
  std::map<std::string, std::int64_t> huge_pages;
  for (const PodSpec* pod : admitted) {
    cpu_milli += pod->request(&ContainerSpec::cpu_milli);
    memory_bytes = saturating_sum(memory_bytes, pod->request(&ContainerSpec::memory_bytes));
    for (const auto& [resource, bytes] : pod->huge_page_requests())
      huge_pages[resource] = saturating_sum(huge_pages[resource], bytes);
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
  for (const auto& [resource, bytes] : huge_pages) {
    if (const std::int64_t capacity = huge_page_capacity(machine, resource); bytes > capacity)
      warn(fmt::format("{} of {}, with {}", huge_page_amount(bytes), resource, huge_page_amount(capacity)));
  }
}

template <class Manager>
Simulation run(const std::vector<PodSpec>& specs, Manager manager, const Allocatable& allocatable,
               const Machine& machine) {
  using Entries = std::list<std::pair<const PodSpec*, PlacedPod>>;
  Entries entries;
  std::map<std::string, Entries::iterator> by_name;
  for (const PodSpec& spec : specs) {
    if (const auto earlier = by_name.find(key_of(spec)); earlier != by_name.end()) {
      const auto& [earlier_spec, earlier_placed] = *earlier->second;
      if (*earlier_spec == spec && !earlier_placed.error) continue;
      manager.remove(*earlier_spec, earlier_placed);
      entries.erase(earlier->second);
      by_name.erase(earlier);
    }
    if (spec.deleted) continue;
    PlacedPod placed{spec.namespace_name, spec.name, std::nullopt, spec.request(&ContainerSpec::cpu_milli), {}, {}};
    Granted<void> admitted = manager.admit(spec, placed);
    if (admitted && !(admitted = check_node_is_large_enough(spec, placed, allocatable, machine)))
      manager.remove(spec, placed);
    if (!admitted) placed = {spec.namespace_name, spec.name, admitted.error().str(), placed.request_milli, {}, {}};
    by_name[key_of(spec)] = entries.emplace(entries.end(), &spec, std::move(placed));
  }

  Simulation simulation{{}, manager.shared(), {}};
  std::vector<const PodSpec*> admitted;
  for (auto& [spec, placed] : entries) {
    for (PlacedContainer& container : placed.containers) {
      if (container.pool == Pool::kShared) container.cpus = simulation.shared;
      if (container.shortfall) simulation.warnings.push_back(*container.shortfall);
    }
    if (!placed.error) admitted.push_back(spec);
    simulation.pods.push_back(std::move(placed));
  }
  warn_of_totals(simulation, admitted, allocatable, machine);
  return simulation;
}

// The kubelet's own reservation if it has one, else ours.
CpuSet reserved_by_kubelet(const Machine& machine, const KubeletSettings& kubelet, const NodePlan& plan,
                           const CpuOptions& options) {
  if (kubelet.reserved_cpus) return kubelet.reserved_cpus->value;
  if (kubelet.static_policy.value) return plan.baseline.kubelet_picked;
  if (!plan.pools.reserved.empty()) return plan.pools.reserved;
  const auto count = static_cast<int>(plan.baseline.cpus.size() - plan.allocatable.cpu_milli / 1000);
  return pick_cpus(PickTopology(machine, View::kKubelet), machine.online, count, options).value_or(CpuSet());
}

}  // namespace

Result<Simulation> simulate(const std::vector<PodSpec>& pods, const Machine& machine, const Settings& settings,
                            const NodePlan& plan, Policy policy) {
  constexpr const char* kNoReserved =
      "there is no reserved CPU, which placement and the static policy both need; set cpus.reserved or "
      "cpus.reserved_count";
  PlacementRules rules = make_placement_rules(machine, plan.pools, settings);
  const auto with_caveat = [&](Simulation simulation) {
    if (settings.unknown_kubelet) {
      simulation.warnings.push_back(
          {"not-checked", "the kubelet's settings are unknown, so its reservations and policies are not simulated"});
    }
    if (rules.allocation.options.align_by_socket)
      simulation.warnings.push_back({"configuration", "the option align-by-socket is not simulated"});
    return simulation;
  };
  if (policy == Policy::kCoreward) {
    if (plan.pools.reserved.empty()) return bad_input(kNoReserved);
    return with_caveat(run(pods, Ours(rules, settings.own), plan.allocatable, machine));
  }
  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  if (kubelet.static_policy.value) rules.allocation.options = kubelet.cpu_options.value;
  const CpuSet reserved = reserved_by_kubelet(machine, kubelet, plan, rules.allocation.options);
  if (reserved.empty()) return bad_input(kNoReserved);
  Allocatable allocatable = plan.allocatable;
  // Our TOML alone also hides the isolated CPUs from the scheduler; a stock kubelet does not.
  if (!settings.kubelet) allocatable.cpu_milli = std::int64_t{(machine.online - reserved).size()} * 1000;
  return with_caveat(run(pods, Theirs(StaticPolicy(machine, reserved, rules.allocation)), allocatable, machine));
}

}  // namespace coreward
