#include "policy/placement/picker.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>
#include <vector>

#include "policy/placement/numa_spread.h"

namespace coreward {
namespace {

// The CPUs that a pick may still take, and the order in which the kubelet would consider them.
class FreeCpus {
 public:
  using Units = std::vector<std::size_t>;

  FreeCpus(const PickTopology& topology, const CpuSet& free)
      : topology_(topology),
        outer_(topology.units(kSocket).size() >= topology.units(kNode).size() ? kNode : kSocket),
        free_(free & topology.cpus()) {
    for (const Level level : {kCore, kCache, kNode, kSocket}) counts_[level].resize(topology.units(level).size());
    for (const int cpu : free_) {
      for (const Level level : {kCore, kCache, kNode, kSocket}) ++counts_[level][topology.unit_of(level, cpu)];
    }
  }

  int count(Level level, std::size_t unit) const { return counts_[level][unit]; }
  std::vector<int> cpus_in(Level level, std::size_t unit) const {
    std::vector<int> cpus = topology_.units(level)[unit].cpus;
    std::erase_if(cpus, [this](int cpu) { return !free_.contains(cpu); });
    return cpus;
  }

  bool is_whole(Level level, std::size_t unit) const { return count(level, unit) == topology_.whole_size(level, unit); }
  void remove(int cpu) {
    if (!free_.contains(cpu)) return;
    free_.erase(cpu);
    for (const Level level : {kCore, kCache, kNode, kSocket}) --counts_[level][topology_.unit_of(level, cpu)];
  }

  // A socket may hold several NUMA nodes, or a node several sockets. `outer` is the larger of the two levels.
  Level outer() const { return outer_; }
  Level inner() const { return outer_ == kNode ? kSocket : kNode; }
  // The units that have a free CPU, grouped by parent. Within a parent, the unit with the fewest free CPUs comes first.
  Units ranked(Level level) const {
    Units units;
    if (level == outer_) {
      for (std::size_t unit = 0; unit < counts_[level].size(); ++unit) {
        if (count(level, unit) > 0) units.push_back(unit);
      }
      sort_fullest_first(level, units.begin(), units.end());
      return units;
    }

    const Level above = level == kCache ? kNode : level == kCore ? inner() : outer_;
    std::vector<std::size_t> listed_under(counts_[level].size(), 0);
    std::size_t turn = 0;
    for (const std::size_t parent : ranked(above)) {
      const auto before = static_cast<std::ptrdiff_t>(units.size());
      ++turn;
      for (const int cpu : topology_.units(above)[parent].cpus) {
        const std::size_t unit = topology_.unit_of(level, cpu);
        if (free_.contains(cpu) && std::exchange(listed_under[unit], turn) != turn) units.push_back(unit);
      }
      sort_fullest_first(level, units.begin() + before, units.end());
    }
    return units;
  }

 private:
  void sort_fullest_first(Level level, Units::iterator first, Units::iterator last) const {
    std::sort(first, last, [&](std::size_t a, std::size_t b) {
      return std::pair(count(level, a), a) < std::pair(count(level, b), b);
    });
  }

  const PickTopology& topology_;
  Level outer_;
  CpuSet free_;
  std::array<std::vector<int>, kLevels> counts_;
};

// The kubelet's packed allocation: it takes the largest wholly free units first, and single CPUs last.
class Packer {
 public:
  Packer(const PickTopology& topology, const CpuSet& free, int count)
      : topology_(topology), free_(topology, free), need_(count) {}

  CpuSet pick(const CpuOptions& options) && {
    take_whole(free_.outer());
    take_whole(free_.inner());
    if (options.align_by_uncore_cache) take_by_cache();
    if (!options.distribute_across_cores) take_whole(kCore);
    take_singly(options.distribute_across_cores ? kSocket : kCore);
    return std::move(taken_);
  }

 private:
  void take(int cpu) {
    if (taken_.contains(cpu)) return;
    taken_.insert(cpu);
    free_.remove(cpu);
    --need_;
  }

  void take_whole(Level level) {
    if (need_ == 0) return;
    FreeCpus::Units units = free_.ranked(level);
    std::erase_if(units, [&](std::size_t unit) { return !free_.is_whole(level, unit); });
    for (const std::size_t unit : units) {
      if (topology_.size(level, unit) > need_) continue;
      for (const int cpu : topology_.units(level)[unit].cpus) take(cpu);
    }
  }

  void take_singly(Level level) {
    if (need_ == 0) return;
    for (const std::size_t unit : free_.ranked(level)) {
      for (const int cpu : free_.cpus_in(level, unit)) {
        take(cpu);
        if (need_ == 0) return;
      }
    }
  }

  void take_by_cache() {
    for (const std::size_t cache : free_.ranked(kCache)) {
      if (need_ >= topology_.average_size(kCache)) take_whole(kCache);
      if (need_ == 0) return;
      const CpuSet fit = lowest_cores_of(cache);
      if (fit.size() != need_) continue;
      for (const int cpu : fit) take(cpu);
    }
  }

  // The free CPUs of the cache's lowest cores, taking just enough cores to cover the CPUs that are still needed.
  CpuSet lowest_cores_of(std::size_t cache) const {
    const int threads = topology_.average_size(kCore);
    std::set<std::size_t> cores;
    for (const int cpu : free_.cpus_in(kCache, cache)) cores.insert(topology_.unit_of(kCore, cpu));
    CpuSet cpus;
    int wanted = (need_ + threads - 1) / threads;
    for (const std::size_t core : cores) {
      if (wanted-- == 0) break;
      for (const int cpu : free_.cpus_in(kCore, core)) cpus.insert(cpu);
    }
    if (need_ % 2 == 1 && threads > 1 && cpus.size() > need_) cpus.erase(cpus.highest());
    return cpus;
  }

  const PickTopology& topology_;
  FreeCpus free_;
  int need_;
  CpuSet taken_;
};

std::optional<CpuSet> pick_across_nodes(const PickTopology& topology, const CpuSet& free, int count, int group) {
  const FreeCpus ranking(topology, free);
  const FreeCpus::Units nodes = ranking.ranked(kNode);
  std::vector<int> free_counts;
  for (const std::size_t node : nodes) free_counts.push_back(ranking.count(kNode, node));
  const int node_count = static_cast<int>(topology.units(kNode).size());
  const int groups_per_node = ((topology.cpus().size() + group - 1) / group + node_count - 1) / node_count;

  const std::vector<NodeShare> shares = spread_over_nodes(free_counts, count, group, groups_per_node);
  if (shares.empty()) return std::nullopt;
  CpuSet taken;
  for (const NodeShare& share : shares) {
    const CpuSet left = CpuSet::of(ranking.cpus_in(kNode, nodes[share.node]));
    taken |= Packer(topology, left - taken, share.cpus).pick({});
  }
  return taken;
}

}  // namespace

std::optional<CpuSet> pick_cpus(const PickTopology& topology, const CpuSet& free, int count,
                                const CpuOptions& options) {
  if (count > (free & topology.cpus()).size()) return std::nullopt;
  const int group = options.full_pcpus_only ? topology.average_size(kCore) : 1;
  if (options.distribute_across_numa && count % group == 0) {
    if (std::optional<CpuSet> spread = pick_across_nodes(topology, free, count, group)) return spread;
  }
  return Packer(topology, free, count).pick(options);
}

}  // namespace coreward
