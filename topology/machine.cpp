#include "topology/machine.h"

namespace coreward {

CpuSet Machine::isolated() const { return ignore_isolcpus ? CpuSet() : kernel_isolated & online; }

std::uint64_t Machine::huge_page_bytes() const {
  std::uint64_t total = 0;
  for (const HugePagePool& pool : huge_pages) total += pool.page_bytes * pool.pages;
  return total;
}

}  // namespace coreward
