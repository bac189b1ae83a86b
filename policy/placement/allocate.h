#pragma once

#include <optional>

#include "policy/placement/refusal.h"
#include "policy/settings.h"

namespace coreward {

struct AllocationRules {
  CpuOptions options;
  TopologyPolicy policy = TopologyPolicy::kNone;
  TopologyScope scope = TopologyScope::kContainer;
};

struct NodeQuery {
  CpuSet available;
  int count = 0;
  CpuSet required{};       // CPUs whose nodes must be among those chosen
  CpuSet preferred{};      // NUMA nodes to prefer, unless that would take more nodes
  bool by_socket = false;  // the option align-by-socket
};

// The CPUs of the NUMA nodes in the best topology hint; every CPU under the policy `none`, or if `best-effort` finds no
// fit. See https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/topologymanager/policy.go.
Granted<CpuSet> choose_nodes(const PickTopology& topology, TopologyPolicy policy, const NodeQuery& query);

// The kubelet's admission checks for `full-pcpus-only`. `reserved` are the CPUs that can never be handed out.
Granted<void> check_whole_cores(const PickTopology& topology, const CpuSet& available, const CpuSet& reserved,
                                int count);

// Picks as many as possible from the `aligned` CPUs, and the rest from anywhere. Returns nothing if there are too few.
std::optional<CpuSet> pick_aligned(const PickTopology& topology, const CpuSet& available, const CpuSet& aligned,
                                   int count, const CpuOptions& options);

// Implements `full-pcpus-only` for cores of different sizes, where the count alone does not tell what fits.
Granted<CpuSet> pick_whole_cores(const PickTopology& topology, const CpuSet& available, const CpuSet& aligned,
                                 int count, const CpuOptions& options);

}  // namespace coreward
