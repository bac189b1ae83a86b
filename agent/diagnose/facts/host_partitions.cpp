#include "agent/diagnose/facts/host_partitions.h"

#include <optional>

#include "cgroupfs/cgroup_files.h"

namespace coreward {

Result<std::map<std::string, CpuSet>> read_host_partitions(const Facts& facts) {
  if (!facts.load) return Failure(facts.load.error());
  std::map<std::string, CpuSet> partitions;
  Result<void> read_status;
  for (const auto& [path, load] : facts.load->host) {
    const CgroupFiles files{facts.node.root, facts.node.hierarchy, path, &read_status};
    if (const std::optional<std::string> type = files.partition(); type == "root" || type == "isolated")
      partitions[path] = files.effective_cpus().value_or(CpuSet());
  }
  TRY(read_status);
  return partitions;
}

}  // namespace coreward
