#include "policy/memory_need.h"

#include "topology/base/text.h"

namespace coreward {

std::optional<std::uint64_t> memory_need(std::string_view memory_stat, CgroupVersion version) {
  const bool is_v1 = version == CgroupVersion::kV1;
  const auto bytes_of = [&](const char* key) { return number_after(memory_stat, key).value_or(0); };
  const std::optional<std::uint64_t> heap = number_after(memory_stat, is_v1 ? "total_rss" : "anon");
  if (!heap) return std::nullopt;
  if (is_v1) return *heap + bytes_of("total_shmem") + bytes_of("total_mapped_file");
  return *heap + bytes_of("shmem") + bytes_of("file_mapped") + bytes_of("kernel_stack") + bytes_of("pagetables") +
         bytes_of("percpu") + bytes_of("slab_unreclaimable") + bytes_of("sock");
}

}  // namespace coreward
