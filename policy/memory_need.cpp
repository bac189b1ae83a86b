#include "policy/memory_need.h"

#include <algorithm>

#include "topology/base/text.h"

namespace coreward {

std::optional<std::uint64_t> memory_need(std::string_view memory_stat, CgroupVersion version,
                                         std::uint64_t least_mapped) {
  const bool is_v1 = version == CgroupVersion::kV1;
  const auto bytes_of = [&](const char* key) { return number_after(memory_stat, key).value_or(0); };
  const std::optional<std::uint64_t> heap = number_after(memory_stat, is_v1 ? "total_rss" : "anon");
  if (!heap) return std::nullopt;
  const std::uint64_t shared = bytes_of(is_v1 ? "total_shmem" : "shmem");
  const std::uint64_t mapped = std::max(bytes_of(is_v1 ? "total_mapped_file" : "file_mapped"), least_mapped);
  // Shared memory that is mapped counts in both, and the kernel does not tell how much that is. No daemon has more code
  // than this, so the rest is taken to be the same pages.
  constexpr std::uint64_t kMostCode = std::uint64_t{256} << 20;
  const std::uint64_t files = std::max(shared, mapped) + std::min({shared, mapped, kMostCode});
  if (is_v1) return *heap + files;
  return *heap + files + bytes_of("kernel_stack") + bytes_of("pagetables") + bytes_of("percpu") +
         bytes_of("slab_unreclaimable") + bytes_of("sock");
}

}  // namespace coreward
