#pragma once

#include "policy/placement/placement_rules.h"

// Which of the free CPUs a container gets as its own.
namespace coreward {

// The NUMA nodes to which a container is tied.
struct Locality {
  CpuSet memory{};  // the kubelet's memory manager chose them
  CpuSet devices{};
  bool is_known = true;  // false while the kubelet's device checkpoint cannot be read

  // Where its CPUs belong: the nodes of both, or those of its memory if the two have none in common.
  CpuSet nodes() const;
  bool operator==(const Locality&) const = default;
};

struct ExclusiveRequest {
  int count = 0;
  CpuSet available{};
  CpuSet own{};    // the CPUs that the container has, or had before a restart
  CpuSet first{};  // taken before any other CPU
  Locality locality{};
  // Under the topology manager's pod scope, the chosen nodes must fit this many, and include the CPUs of the pod.
  int pod_count = 0;
  CpuSet pod_cpus{};
};

// Picks the CPUs of a container that is being created or resized.
Granted<CpuSet> pick_exclusive(const PlacementRules& rules, const ExclusiveRequest& request);
// Picks CPUs to add to `own` for a running container, which cannot be refused. `count` CPUs must be available.
CpuSet pick_replacements(const PlacementRules& rules, const ExclusiveRequest& request);

}  // namespace coreward
