#include "policy/migration/forecast.h"

#include <algorithm>

#include <fmt/core.h>

#include "policy/plan/admission.h"
#include "policy/simulation/static_policy.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

Move move_of(const RunningPod& pod, const RunningContainer& container, std::optional<CpuSet> to) {
  return {.namespace_name = pod.facts.namespace_name,
          .pod = pod.facts.name,
          .container = container.name,
          .from = container.cpus,
          .to = std::move(to),
          .loses_own_cpus = container.has_own_cpus};
}

// As the service does when it first hears from the runtime.
void forecast_placement(const std::vector<RunningPod>& pods, const PlacementRules& rules, const PodSettings& settings,
                        Forecast& result) {
  Ledger ledger(rules);
  for (const RunningPod& pod : pods) {
    PodFacts facts = pod.facts;
    facts.infrastructure = is_infrastructure(settings, facts.namespace_name, {});
    for (const RunningContainer& container : pod.containers) {
      const bool fits = container.cpus.size() == exclusive_count(facts.guaranteed, container.request_milli);
      ledger.adopt(facts, {container.id, container.name, container.request_milli, container.locality},
                   fits && container.has_own_cpus ? container.cpus : CpuSet());
    }
  }
  ledger.fill_shortfalls();
  for (const RunningPod& pod : pods) {
    for (const RunningContainer& container : pod.containers) {
      const Ledger::Pod& placed = ledger.pods().at(pod.facts.uid);
      const Ledger::Container& running = placed.running.at(container.id);
      const CpuSet& cpus = ledger.cpus_of(placed, running);
      if (is_a_move(container.cpus, cpus, container.has_own_cpus || !running.own().empty()))
        result.moves.push_back(move_of(pod, container, cpus));
      if (const std::optional<Diagnostic> shortfall = shortfall_of(placed, running))
        result.blockers.push_back({shortfall->id, "after the migration " + shortfall->message});
    }
  }
  if (rules.pools.shared.empty()) {
    const bool is_strict = rules.allocation.options.strict_cpu_reservation;
    (is_strict ? result.blockers : result.warnings)
        .push_back({"shared-pool-empty",
                    fmt::format("every CPU is reserved or isolated, so all shared containers will run on the reserved "
                                "CPUs {}{}; to give them others, isolate fewer",
                                rules.pools.reserved.str(), is_strict ? ", against strict-cpu-reservation" : "")});
  }
  for (const MaybeSetting<std::vector<std::string>>& list : {settings.infra_labels, settings.management_namespaces}) {
    if (list && !list->value.empty())
      result.warnings.push_back(
          {"not-checked",
           list->origin + ": the pods that this selects move to the reserved CPUs too, and are not listed"});
  }
}

// NRI does not tell init containers from others. One that the pod's request has no room for beside the rest must be
// one.
PodSpec spec_of(const RunningPod& pod) {
  PodSpec spec;
  spec.guaranteed = pod.facts.guaranteed;
  std::int64_t room = pod.most_request_milli;
  for (const RunningContainer& container : pod.containers) room -= container.request_milli;
  for (const RunningContainer& container : pod.stopped) {
    const bool is_init = container.request_milli > room;
    if (!is_init) room -= container.request_milli;
    spec.containers.insert(is_init ? spec.containers.begin() : spec.containers.end(),
                           {.name = container.name,
                            .kind = is_init ? ContainerSpec::Kind::kInit : ContainerSpec::Kind::kApp,
                            .cpu_milli = container.request_milli});
  }
  for (const RunningContainer& container : pod.containers)
    spec.containers.push_back({.name = container.name, .cpu_milli = container.request_milli});
  return spec;
}

// The kubelet admits pods in the order of their creation, which a node does not show. So the smallest are tried first,
// which fragments the CPUs most, and then the largest.
void check_static_admission(std::vector<RunningPod> pods, const Machine& machine, const AllocationRules& rules,
                            const CpuSet& reserved, Forecast& result) {
  std::ranges::stable_sort(pods, {}, &RunningPod::most_request_milli);
  for (int order = 0; order < 2; ++order) {
    StaticPolicy policy(machine, reserved, rules);
    for (const RunningPod& pod : pods) {
      PlacedPod placed;
      const Granted<void> admitted = policy.admit(spec_of(pod), placed);
      if (admitted) continue;
      result.blockers.push_back(
          {kNotAdmitted, printable(fmt::format("the static policy could reject {}/{}, which ends that pod: {}: {}",
                                               pod.facts.namespace_name, pod.facts.name, admitted.error().reason,
                                               admitted.error().message()))});
      return;
    }
    std::ranges::reverse(pods);
  }
}

void forecast_static(const std::vector<RunningPod>& pods, const Machine& machine, const PlacementRules& rules,
                     const CpuSet& reserved, Forecast& result) {
  check_static_admission(pods, machine, rules.allocation, reserved, result);
  bool has_ties = false;
  for (const RunningPod& pod : pods) {
    for (const RunningContainer& container : pod.containers) {
      if (!container.has_own_cpus && exclusive_count(pod.facts.guaranteed, container.request_milli) == 0) continue;
      const Move& move = result.moves.emplace_back(move_of(pod, container, std::nullopt));
      if (container.has_isolated_devices)
        result.blockers.push_back(
            {kNotAdmitted,
             move.label() + " has isolated CPUs as devices, which only placement offers; move that pod away first"});
      const CpuSet near = rules.topology.cpus_on(container.locality.nodes());
      if (near.empty() || rules.allocation.policy < TopologyPolicy::kRestricted) continue;
      has_ties = true;
      if (!near.includes(container.cpus))
        result.blockers.push_back(
            {kNotAdmitted, move.label() + " runs away from its devices or its memory, which the topology manager's "
                                          "policy rejects; move that pod away first"});
    }
  }
  if (has_ties && result.moves.size() > 1) {
    result.warnings.push_back({kNotAdmitted,
                               "the kubelet may give the CPUs beside one pod's devices or memory to an older pod, and "
                               "then reject the first; drain the node if that matters"});
  }
}

}  // namespace

bool is_a_move(const CpuSet& from, const CpuSet& to, bool has_own_cpus) {
  return has_own_cpus ? from != to : !from.empty() && !from.intersects(to);
}

Forecast forecast(const std::vector<RunningPod>& pods, const Machine& machine, const Settings& settings,
                  const Plan& now, const Plan& later) {
  Forecast result;
  PlacementRules rules = make_placement_rules(machine, later.pools, settings);
  if (later.places_containers) forecast_placement(pods, rules, settings.own.pods, result);
  if (later.has_static_policy && !now.has_static_policy) {
    rules.allocation.options = settings.kubelet->cpu_options.value;
    forecast_static(pods, machine, rules, later.pools.kubelet_reserved, result);
  }
  if ((now.places_containers || now.has_static_policy) && !later.places_containers && !later.has_static_policy) {
    for (const RunningPod& pod : pods) {
      for (const RunningContainer& container : pod.containers) {
        if (container.has_own_cpus) result.moves.push_back(move_of(pod, container, machine.online));
      }
    }
  }
  std::ranges::sort(result.moves, {}, &Move::label);
  // Whoever runs a migration asks for its moves, so only a TOML that forbids them in so many words is a blocker.
  const MaybeSetting<bool>& keep_exclusive = settings.own.pods.keep_exclusive;
  for (const Move& move : result.moves) {
    if (move.loses_own_cpus && keep_exclusive && keep_exclusive->value)
      result.blockers.push_back({"container-moves", fmt::format("{} could lose its CPUs {}, against {}", move.label(),
                                                                move.from.str(), keep_exclusive->origin)});
  }
  return result;
}

}  // namespace coreward
