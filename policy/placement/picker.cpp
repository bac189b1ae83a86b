#include "policy/placement/picker.h"

#include <set>

#include "policy/placement/free_cpus.h"
#include "policy/placement/numa_spread.h"

namespace coreward {
namespace {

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
