#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "policy/placement/pick_topology.h"

namespace coreward {

// The CPUs that a pick may still take, and the order in which the kubelet would consider them.
class FreeCpus {
 public:
  using Units = std::vector<std::size_t>;

  FreeCpus(const PickTopology& topology, const CpuSet& free);

  int count(Level level, std::size_t unit) const { return counts_[level][unit]; }
  std::vector<int> cpus_in(Level level, std::size_t unit) const;
  bool is_whole(Level level, std::size_t unit) const { return count(level, unit) == topology_.whole_size(level, unit); }
  void remove(int cpu);

  // A socket may hold several NUMA nodes, or a node several sockets. `outer` is the larger of the two levels.
  Level outer() const { return outer_; }
  Level inner() const { return outer_ == kNode ? kSocket : kNode; }
  // The units that have a free CPU, grouped by parent. Within a parent, the unit with the fewest free CPUs comes first.
  Units ranked(Level level) const;

 private:
  void sort_fullest_first(Level level, Units::iterator first, Units::iterator last) const;

  const PickTopology& topology_;
  Level outer_;
  CpuSet free_;
  std::array<std::vector<int>, kLevels> counts_;
};

}  // namespace coreward
