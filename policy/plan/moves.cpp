#include "policy/plan/moves.h"

#include <algorithm>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

Ledger ledger_under(const Plan& plan, const Machine& machine, const Settings& settings, const Placement& placement) {
  Ledger ledger(make_placement_rules(machine, plan.pools, settings), placement.pods);
  for (const auto& [uid, marks] : placement.marks) {
    const auto pod = placement.pods.find(uid);
    if (pod != placement.pods.end())
      ledger.set_infrastructure(uid, is_infrastructure(settings.own.pods, pod->second.facts.namespace_name, marks));
  }
  return ledger;
}

// When placement ends, a container gets all CPUs of the pods cgroup, or what the static policy picks.
std::optional<CpuSet> cpus_without_placement(const Plan& plan, const Machine& machine) {
  if (plan.has_static_policy) return std::nullopt;
  return plan.pods_cpuset().value_or(machine.online);
}

}  // namespace

std::string Move::label() const { return printable(fmt::format("{}/{}/{}", namespace_name, pod, container)); }

Moves moves_under(const Plan& plan, const Machine& machine, const Settings& settings, const Placement& placement) {
  if (!plan.places_containers && !plan.restores_unlisted) return {};
  const std::optional<Ledger> ledger =
      plan.places_containers ? std::optional(ledger_under(plan, machine, settings, placement)) : std::nullopt;
  Moves moves;
  for (const auto& [uid, pod] : placement.pods) {
    for (const auto& [id, container] : pod.running) {
      const Ledger::Container* later = ledger ? &ledger->pods().at(uid).running.at(id) : nullptr;
      const CpuSet kept = later != nullptr ? later->own() : CpuSet();
      if (kept == container.own()) continue;
      moves.push_back({.namespace_name = pod.facts.namespace_name,
                       .pod = pod.facts.name,
                       .container = container.facts.name,
                       .from = placement.cpus_of(pod, container),
                       .to = ledger && later != nullptr ? ledger->cpus_of(ledger->pods().at(uid), *later)
                                                        : cpus_without_placement(plan, machine),
                       .loses_own_cpus = !kept.includes(container.own() & machine.online)});
    }
  }
  std::ranges::sort(moves, {}, &Move::label);
  return moves;
}

}  // namespace coreward
