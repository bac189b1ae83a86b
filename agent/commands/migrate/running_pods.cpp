#include "agent/commands/migrate/running_pods.h"

#include <algorithm>

namespace coreward {
namespace {

using Holdings = CpuManagerState::Holdings;

RunningPod from_ledger(const Placement& placement, const Ledger::Pod& placed) {
  RunningPod pod{.facts = placed.facts, .most_request_milli = placed.facts.request_milli};
  for (const auto& [id, container] : placed.running) {
    pod.containers.push_back({.name = container.facts.name,
                              .id = id,
                              .request_milli = container.facts.request_milli,
                              .cpus = placement.cpus_of(placed, container),
                              .has_own_cpus = !container.own().empty(),
                              .has_isolated_devices = !container.facts.granted.empty(),
                              .locality = container.facts.locality});
  }
  for (const auto& [name, run] : placed.last_runs) {
    if (std::ranges::count(pod.containers, name, &RunningContainer::name) == 0)
      pod.stopped.push_back({.name = name, .request_milli = run.request_milli});
  }
  return pod;
}

RunningContainer from_cgroup(const Facts& facts, const SeenPod& pod, const SeenContainer& seen,
                             const Holdings& holdings) {
  // Where no log file names a container, its CPUs may.
  const auto held = std::ranges::find_if(holdings, [&](const auto& entry) {
    return seen.name.empty() ? entry.second == seen.cpus : entry.first == seen.name;
  });
  const bool has_own = held != holdings.end();
  RunningContainer container{
      .name = has_own ? held->first : seen.label(),
      .id = seen.id,
      .request_milli = has_own ? held->second.size() * std::int64_t{1000} : seen.quota.milli.value_or(0),
      .cpus = !seen.cpus.empty() ? seen.cpus : seen.effective,
      .has_own_cpus = has_own};
  if (!seen.mems.includes(facts.node.machine.memory_nodes)) container.locality.memory = seen.mems;
  if (!facts.devices) return container;
  for (const DeviceGrant& grant : facts.devices->grants_of(pod.uid, container.name))
    container.locality.devices |= grant.nodes;
  return container;
}

RunningPod from_cgroups(const Facts& facts, const SeenPod& seen, const Holdings& holdings) {
  // A request that its weight does not tell is larger than any that would.
  const RequestRange request = seen.request.value_or(RequestRange{0, std::int64_t{kMaxCpus} * 1000});
  RunningPod pod{.facts = {.uid = seen.uid,
                           .namespace_name = seen.namespace_name,
                           .name = seen.name.empty() ? seen.uid : seen.name,
                           .guaranteed = seen.guaranteed,
                           .request_milli = request.least},
                 .most_request_milli = request.most};
  for (const SeenContainer& container : seen.containers) {
    if (!container.is_sandbox) pod.containers.push_back(from_cgroup(facts, seen, container, holdings));
  }
  return pod;
}

RunningPod from_checkpoint(const std::string& uid, const Holdings& holdings) {
  RunningPod pod{.facts = {.uid = uid, .namespace_name = "", .name = uid, .guaranteed = true}};
  CpuSet held;
  for (const auto& [name, cpus] : holdings) {
    pod.containers.push_back({.name = name,
                              .id = name,
                              .request_milli = cpus.size() * std::int64_t{1000},
                              .cpus = cpus,
                              .has_own_cpus = true});
    held |= cpus;
  }
  pod.most_request_milli = pod.facts.request_milli = held.size() * std::int64_t{1000};
  return pod;
}

}  // namespace

std::vector<RunningPod> running_pods(const Facts& facts) {
  std::vector<RunningPod> pods;
  const CpuManagerState state = facts.cpu_state.value_or(std::nullopt).value_or(CpuManagerState());
  const Placement placement = facts.placement ? Placement(*facts.placement) : Placement();
  if (!facts.pods) {
    for (const auto& [uid, pod] : placement.pods) pods.push_back(from_ledger(placement, pod));
    for (const auto& [uid, holdings] : state.pods) pods.push_back(from_checkpoint(uid, holdings));
    return pods;
  }
  for (const SeenPod& seen : *facts.pods) {
    const auto placed = placement.pods.find(seen.uid);
    const auto held = state.pods.find(seen.uid);
    pods.push_back(placed != placement.pods.end()
                       ? from_ledger(placement, placed->second)
                       : from_cgroups(facts, seen, held != state.pods.end() ? held->second : Holdings()));
  }
  return pods;
}

}  // namespace coreward
