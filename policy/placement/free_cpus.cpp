#include "policy/placement/free_cpus.h"

#include <algorithm>
#include <utility>

namespace coreward {

FreeCpus::FreeCpus(const PickTopology& topology, const CpuSet& free)
    : topology_(topology),
      outer_(topology.units(kSocket).size() >= topology.units(kNode).size() ? kNode : kSocket),
      free_(free & topology.cpus()) {
  for (const Level level : {kCore, kCache, kNode, kSocket}) counts_[level].resize(topology.units(level).size());
  for (const int cpu : free_) {
    for (const Level level : {kCore, kCache, kNode, kSocket}) ++counts_[level][topology.unit_of(level, cpu)];
  }
}

std::vector<int> FreeCpus::cpus_in(Level level, std::size_t unit) const {
  std::vector<int> cpus = topology_.units(level)[unit].cpus;
  std::erase_if(cpus, [this](int cpu) { return !free_.contains(cpu); });
  return cpus;
}

void FreeCpus::remove(int cpu) {
  if (!free_.contains(cpu)) return;
  free_.erase(cpu);
  for (const Level level : {kCore, kCache, kNode, kSocket}) --counts_[level][topology_.unit_of(level, cpu)];
}

FreeCpus::Units FreeCpus::ranked(Level level) const {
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

void FreeCpus::sort_fullest_first(Level level, Units::iterator first, Units::iterator last) const {
  std::sort(first, last, [&](std::size_t a, std::size_t b) {
    return std::pair(count(level, a), a) < std::pair(count(level, b), b);
  });
}

}  // namespace coreward
