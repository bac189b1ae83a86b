#include "policy/placement/exclusive.h"

#include <algorithm>

#include <fmt/core.h>

namespace coreward {
namespace {

// isolcpus= may name only some threads of a core. With full-pcpus-only, those threads are not preferred.
CpuSet isolated_to_take_first(const PlacementRules& rules) {
  const CpuSet& isolated = rules.exclusive_isolated;
  if (isolated.empty() || !rules.allocation.options.full_pcpus_only) return isolated;
  return isolated - rules.topology.whole_cores(rules.topology.cpus() - isolated);
}

// Picks from `available`, which is a subset of `request.available`.
Granted<CpuSet> pick_among(const PlacementRules& placement, const ExclusiveRequest& request, const CpuSet& available) {
  const PickTopology& topology = placement.topology;
  const AllocationRules& rules = placement.allocation;
  const int count = request.count;
  const bool grows = count > request.own.size();
  NodeQuery query{.available = available,
                  .count = count,
                  .required = grows ? request.own : CpuSet(),
                  .preferred = topology.nodes_of(request.first),
                  .by_socket = rules.options.align_by_socket};
  if (rules.scope == TopologyScope::kPod && grows) {
    query.available |= request.pod_cpus;
    query.required = request.pod_cpus;
    query.count = request.pod_count;
  }
  const CpuSet aligned = TRY(choose_nodes(topology, rules.policy, query));

  const bool by_actual_cores = rules.options.full_pcpus_only && !topology.has_even_cores();
  if (rules.options.full_pcpus_only && !by_actual_cores) {
    const CpuSet out_of_reach = (topology.cpus() - placement.assignable()) | (request.available - available);
    TRY(check_whole_cores(topology, available, out_of_reach, count));
  }
  const auto take = [&](const CpuSet& from, int how_many) -> Granted<CpuSet> {
    if (by_actual_cores) return pick_whole_cores(topology, from, aligned, how_many, rules.options);
    return *pick_aligned(topology, from, aligned, how_many, rules.options);
  };
  CpuSet picked;
  for (const CpuSet& tier : {request.first & aligned, isolated_to_take_first(placement) & aligned, available}) {
    const CpuSet from = (tier & available) - picked;
    if (from.empty() || picked.size() == count) continue;
    Granted<CpuSet> more = take(from, std::min(count - picked.size(), from.size()));
    if (!more && from == available) return more;
    // With cores of mixed sizes, the count may be reachable only by giving up what would be taken first.
    if (!more) return take(available, count);
    picked |= *more;
  }
  return picked;
}

// Tries the isolated CPUs first, then those that are not about to leave their pool, and last all of `available`.
Granted<CpuSet> pick_by_preference(const PlacementRules& rules, const ExclusiveRequest& request,
                                   const CpuSet& available) {
  const CpuSet staying = (available - rules.withheld) | (available & request.own);
  for (const CpuSet& part : {staying & isolated_to_take_first(rules), staying}) {
    const bool would_move = request.count > request.own.size() && !part.includes(request.own & available);
    if (part == available || part.size() < request.count || would_move) continue;
    if (Granted<CpuSet> picked = pick_among(rules, request, part)) return picked;
  }
  return pick_among(rules, request, available);
}

tl::unexpected<Refusal> alignment_error(const std::string& detail, const std::string& remedy) {
  return admission_error("TopologyAffinityError", "pods.align is \"required\", and " + detail, remedy);
}

Granted<void> check_alignment_is_possible(const Locality& locality) {
  if (!locality.is_known) {
    return alignment_error("the kubelet's device checkpoint cannot be read, so its devices are unknown",
                           "restart the kubelet, which writes that file anew");
  }
  if (locality.memory.empty() || locality.devices.empty() || locality.memory.intersects(locality.devices)) return {};
  return alignment_error(fmt::format("its devices are on NUMA node {} but its memory is on node {}",
                                     locality.devices.str(), locality.memory.str()),
                         "give the kubelet a topologyManagerPolicy, and recreate the pod");
}

Granted<CpuSet> pick_near(const PlacementRules& rules, const ExclusiveRequest& request, const CpuSet& near) {
  const CpuSet available = request.available & near;
  if (available.size() >= request.count && (request.count < request.own.size() || near.includes(request.own)))
    return pick_by_preference(rules, request, available);
  const Locality& locality = request.locality;
  const std::string where = " on NUMA node " + locality.nodes().str();
  if (available.size() >= request.count)
    return alignment_error(fmt::format("its CPUs {} are not{}", request.own.str(), where), "recreate the pod");
  return alignment_error(fmt::format("it needs {} exclusive CPUs{}, beside its {}, where {} are free", request.count,
                                     where, locality.devices.empty() ? "memory" : "devices", available.size()),
                         free_more_or_ask_less(request.count, available.size(), where));
}

Granted<CpuSet> pick_for_locality(const PlacementRules& rules, const ExclusiveRequest& request) {
  if (request.count > request.available.size())
    return too_few_cpus("InsufficientCPUs", request.count, request.available.size());
  // A container that shrinks only gives CPUs back.
  const bool is_required = rules.alignment == Alignment::kRequired && request.count > request.own.size();
  if (is_required) TRY(check_alignment_is_possible(request.locality));
  // Nodes that have only memory say nothing about CPUs.
  const CpuSet near = rules.topology.cpus_on(request.locality.nodes());
  if (near.empty()) return pick_by_preference(rules, request, request.available);
  Granted<CpuSet> picked = pick_near(rules, request, near);
  if (!picked && rules.allocation.options.align_by_socket)
    picked = pick_near(rules, request, rules.topology.whole_sockets(near));
  return picked || is_required ? picked : pick_by_preference(rules, request, request.available);
}

}  // namespace

CpuSet Locality::nodes() const {
  if (memory.empty()) return devices;
  return memory.intersects(devices) ? memory & devices : memory;
}

Granted<CpuSet> pick_exclusive(const PlacementRules& rules, const ExclusiveRequest& request) {
  return pick_for_locality(rules, request).map_error([&](Refusal refusal) {
    return with_free_cpus(std::move(refusal), rules.topology, request.available);
  });
}

CpuSet pick_replacements(const PlacementRules& rules, const ExclusiveRequest& request) {
  const PickTopology& topology = rules.topology;
  const CpuSet& own = request.own;
  const CpuSet near = own.empty() ? request.locality.nodes() : topology.nodes_of(own);
  CpuSet available = request.available;
  const auto prefer = [&](const CpuSet& part) {
    if ((available & part).size() >= request.count) available &= part;
  };
  prefer(available - rules.withheld);
  prefer(topology.cpus_on(near));
  prefer(isolated_to_take_first(rules));
  const bool aligns = !own.empty() || rules.allocation.policy != TopologyPolicy::kNone;
  const CpuSet aligned = aligns ? *choose_nodes(topology, TopologyPolicy::kBestEffort,
                                                {.available = available, .count = request.count, .preferred = near})
                                : available;
  return *pick_aligned(topology, available, aligned, request.count, rules.allocation.options);
}

}  // namespace coreward
