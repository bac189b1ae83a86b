#include "agent/diagnose/facts/numa_memory.h"

#include <fmt/core.h>

#include "topology/base/text.h"
#include "topology/read_machine.h"

namespace coreward {

Result<NumaMemory> read_numa_memory(const Root& root, const Machine& machine) {
  if (machine.nodes.empty()) return system_failure("sysfs shows no NUMA node");
  NumaMemory memory;
  for (const NumaNode& node : machine.nodes) {
    if (!node.memory_bytes)
      return system_failure(fmt::format("sysfs does not give the memory of NUMA node {}", node.id));
    std::map<std::string, std::uint64_t>& totals = memory[node.id];
    totals["memory"] = *node.memory_bytes;
    const std::vector<HugePagePool> pools = TRY(read_huge_pages_of(root, machine, node));
    for (const HugePagePool& pool : pools)
      totals["hugepages-" + human_bytes(pool.page_bytes)] = pool.page_bytes * pool.pages;
  }
  return memory;
}

}  // namespace coreward
