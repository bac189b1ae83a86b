#include "topology/machine.h"

#include <algorithm>

namespace coreward {

CpuSet Machine::whole_cores(const CpuSet& some) const {
  CpuSet cores;
  for (const Cpu& cpu : cpus) {
    if (some.contains(cpu.id)) cores.insert(cpu.core.value_or(cpu.id));
  }
  CpuSet whole = some;
  for (const Cpu& cpu : cpus) {
    if (cores.contains(cpu.core.value_or(cpu.id))) whole.insert(cpu.id);
  }
  return whole;
}

std::uint64_t Machine::huge_page_bytes() const {
  std::uint64_t total = 0;
  for (const HugePagePool& pool : huge_pages) total += pool.page_bytes * pool.pages;
  return total;
}

bool Machine::has_node(int id) const {
  return nodes.empty() ? id == 0 : std::ranges::count(nodes, id, &NumaNode::id) > 0;
}

}  // namespace coreward
