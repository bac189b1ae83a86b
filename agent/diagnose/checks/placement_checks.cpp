#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

// The isolated CPUs are devices too, but they are the CPUs themselves.
std::map<std::string, CpuSet> device_nodes_of(const Facts& facts, const SeenPod& pod, const SeenContainer& container) {
  std::map<std::string, CpuSet> nodes;
  std::string name = container.name;
  CpuSet from_ledger;
  if (facts.placement && facts.placement->pods.contains(pod.uid)) {
    const auto& running = facts.placement->pods.at(pod.uid).running;
    if (const auto placed = running.find(container.id); placed != running.end()) {
      name = placed->second.facts.name;
      if (placed->second.isolated.empty()) from_ledger = placed->second.facts.locality.devices;
    }
  }
  for (const DeviceGrant& grant : facts.devices->grants_of(pod.uid, name)) {
    if (grant.nodes.empty() || grant.resource == facts.node.config.settings.own.isolated.resource_name()) continue;
    nodes[grant.resource] |= grant.nodes;
    from_ledger -= grant.nodes;
  }
  if (!from_ledger.empty()) nodes["another device"] = from_ledger;
  return nodes;
}

}  // namespace

Verdict container_refused(const Facts& facts) {
  if (!facts.placement) return {};
  TRY(facts.placement_is_known);
  Diagnostics findings;
  for (const RefusedContainer& refused : facts.placement->refusals) {
    findings.push_back(
        {.message = fmt::format("{} is refused: {}: {}", refused.label(), refused.reason, refused.message),
         .fix = comment("The kubelet tries it again until it fits. This shows who holds which CPUs:") +
                "coreward status\n"});
  }
  return findings;
}

Verdict away_from_device(const Facts& facts) {
  const std::vector<NumaNode>& numa = facts.node.machine.nodes;
  if (numa.size() < 2) return {};
  TRY(facts.owners_are_known);
  TRY(seen(facts.devices));
  Diagnostics findings;
  for (const SeenPod& pod : *TRY(seen(facts.pods))) {
    for (const SeenContainer& container : pod.containers) {
      if (!container.has_own_cpus) continue;
      CpuSet device_nodes;
      std::vector<std::string> evidence;
      for (const auto& [resource, nodes] : device_nodes_of(facts, pod, container)) {
        device_nodes |= nodes;
        evidence.push_back(fmt::format("{} is on node {}", resource, nodes.str()));
      }
      CpuSet away = container.cpus;
      for (const NumaNode& node : numa) {
        if (device_nodes.contains(node.id)) away -= node.cpus;
      }
      if (device_nodes.empty() || away.empty()) continue;
      findings.push_back(
          {.message = fmt::format("{} runs on CPU {}, away from its devices on NUMA node {}", pod.label(container),
                                  away.str(), device_nodes.str()),
           .evidence = evidence,
           .fix =
               comment(
                   facts.placement && !facts.pools.isolated.includes(container.cpus)
                       ? "Free CPUs on that node first. With pods.align = required, a container is refused instead."
                       : "Give the kubelet topologyManagerPolicy: single-numa-node first, or this may happen again.") +
               fixes::recreate(pod)});
    }
  }
  return findings;
}

Verdict broken_by_placement(const Facts& facts, std::string_view id) {
  if (!facts.node.config.settings.own.pods.places()) return {};
  const std::optional<Dependent>& dependent = *TRY(seen(facts.dependents.find(id)->second));
  if (!dependent) return {};
  return Diagnostics{
      {.message = dependent->message,
       .severity = dependent->is_certain ? Severity::kError : Severity::kWarning,
       .fix = comment("To keep placement, " + dependent->remedy + ". This checks the way back instead:") +
              "coreward migrate --to static --dry-run\n"}};
}

Verdict migration_unfinished(const Facts& facts) {
  const std::optional<Migration>& migration = *TRY(seen(facts.migration));
  if (!migration) return {};
  return Diagnostics{{.message = migration->title() + " runs now, or was cut off",
                      .fix = comment("If it no longer runs, this finishes it, or puts everything back:") +
                             migration->command() + '\n'}};
}

}  // namespace coreward::checks
