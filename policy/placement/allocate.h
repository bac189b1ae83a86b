#pragma once

#include <optional>
#include <string>

#include "policy/placement/pick_topology.h"
#include "policy/settings.h"

namespace coreward {

// Why a container gets no CPUs.
struct Refusal {
  std::string reason;  // the kubelet's name for it, where it has one
  std::string detail;

  std::string str() const { return reason + ": " + detail; }
};

template <class T>
using Granted = tl::expected<T, Refusal>;

struct AllocationRules {
  CpuOptions options;
  TopologyPolicy policy = TopologyPolicy::kNone;
  TopologyScope scope = TopologyScope::kContainer;
};

struct NodeQuery {
  CpuSet available;
  int count = 0;
  CpuSet required{};   // CPUs whose nodes must be among those chosen
  CpuSet preferred{};  // nodes to stay within, if that takes no more of them
};

// The topology manager's part: the CPUs of the NUMA nodes that the count should come from. Under the policy `none`,
// and where `best-effort` finds no fit, that is every CPU.
Granted<CpuSet> choose_nodes(const PickTopology& topology, TopologyPolicy policy, const NodeQuery& query);

// The checks of `full-pcpus-only`. `withheld` are the CPUs that can never be handed out.
Granted<void> check_whole_cores(const PickTopology& topology, const CpuSet& available, const CpuSet& withheld,
                                int count);

// As many as possible from the `aligned` CPUs, and the rest from anywhere. Nothing if there are too few.
std::optional<CpuSet> pick_aligned(const PickTopology& topology, const CpuSet& available, const CpuSet& aligned,
                                   int count, const CpuOptions& options);

// For `full-pcpus-only` where cores differ in size, so that no arithmetic on the count can tell what fits.
Granted<CpuSet> pick_whole_cores(const PickTopology& topology, const CpuSet& available, const CpuSet& aligned,
                                 int count, const CpuOptions& options);

}  // namespace coreward
