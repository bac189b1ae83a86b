#include "agent/inspect/numa_memory.h"

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {

Result<NumaMemory> read_numa_memory(const Root& root, const Machine& machine) {
  constexpr std::string_view kPrefix = "hugepages-";
  if (machine.nodes.empty()) return system_failure("sysfs shows no NUMA node");
  NumaMemory memory;
  for (const NumaNode& node : machine.nodes) {
    if (!node.memory_bytes)
      return system_failure(fmt::format("sysfs does not give the memory of NUMA node {}", node.id));
    std::map<std::string, std::uint64_t>& totals = memory[node.id];
    totals["memory"] = *node.memory_bytes;
    const auto add = [&](const HugePagePool& pool) {
      totals[fmt::format("{}{}", kPrefix, human_bytes(pool.page_bytes))] = pool.page_bytes * pool.pages;
    };
    const std::string folder = fmt::format("/sys/devices/system/node/node{}/hugepages", node.id);
    const std::vector<std::string> sizes = root.subdirectories(folder);
    for (const std::string& name : sizes) {
      if (!name.starts_with(kPrefix) || !name.ends_with("kB")) continue;
      const std::string file = fmt::format("{}/{}/nr_hugepages", folder, name);
      const auto size = parse_integer<std::uint64_t>(name.substr(kPrefix.size(), name.size() - kPrefix.size() - 2));
      const auto pages = parse_integer<std::uint64_t>(root.attribute(file).value_or(""));
      if (!size || !pages) return system_failure("cannot read " + printable(file));
      add({*size * 1024, *pages});
    }
    if (!sizes.empty() || *node.memory_bytes == 0 || machine.huge_page_bytes() == 0) continue;
    if (machine.nodes.size() > 1) return system_failure("sysfs does not give the huge pages of each NUMA node");
    for (const HugePagePool& pool : machine.huge_pages) add(pool);
  }
  return memory;
}

}  // namespace coreward
