#pragma once

#include <cstddef>
#include <vector>

namespace coreward {

struct NodeShare {
  std::size_t node = 0;  // an index into the free counts
  int cpus = 0;
};

// The kubelet tries every subset of the nodes, which takes too long on a large machine. We stop after this many and
// keep the best so far. With up to 8 nodes the search is always complete.
inline constexpr int kMostSpreadTrials = 20'000;

// The arithmetic of `distribute-cpus-across-numa`: how to take `count` CPUs, in multiples of `group`, from the fewest
// nodes so that what stays free is most even. The shares are in the order of taking; none if no even split exists.
std::vector<NodeShare> spread_over_nodes(const std::vector<int>& free, int count, int group, int groups_per_node);

}  // namespace coreward
