#include "agent/inspect/numa_memory.h"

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
    const std::string folder = fmt::format("/sys/devices/system/node/node{}/hugepages", node.id);
    bool are_known = true;
    std::vector<HugePagePool> pools = read_huge_pages(root, folder, are_known);
    if (!are_known) return system_failure("cannot read the huge pages in " + folder);
    if (pools.empty() && *node.memory_bytes > 0 && machine.huge_page_bytes() > 0) {
      if (machine.nodes.size() > 1) return system_failure("sysfs does not give the huge pages of each NUMA node");
      pools = machine.huge_pages;
    }
    for (const HugePagePool& pool : pools)
      totals["hugepages-" + human_bytes(pool.page_bytes)] = pool.page_bytes * pool.pages;
  }
  return memory;
}

}  // namespace coreward
