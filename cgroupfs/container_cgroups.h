#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cgroupfs/hierarchy.h"
#include "policy/cgroup_name.h"

namespace coreward {

// The cgroups of pods and containers, for what a reply to the runtime cannot carry. They vanish at any moment, which
// is never an error.
class ContainerCgroups {
 public:
  virtual ~ContainerCgroups() = default;

  // Nothing if there is no such cgroup; empty if it has no cpuset of its own.
  virtual std::optional<CpuSet> cpus(const CgroupName& name) const = 0;
  // Those at and below it; 0 if it is gone, and nothing if that cannot be read.
  virtual std::optional<std::size_t> thread_count(const CgroupName& name) const = 0;
  // In thousandths of a CPU; nothing for no limit.
  virtual std::optional<std::int64_t> quota(const CgroupName& name) const = 0;
  // It fails if the cpuset or the quota is there and cannot be read. `cpus` and `quota` then say that there is none.
  virtual Result<void> check_legible(const CgroupName& name) const = 0;
  virtual std::string quota_file(const CgroupName& name) const = 0;

  virtual Result<void> set_cpus(const CgroupName& name, const CpuSet& cpus) = 0;
  virtual Result<void> set_quota(const CgroupName& name, std::optional<std::int64_t> milli) = 0;
  // Ends a batch of changes, and with it any connection to systemd.
  virtual void finish() = 0;
};

// It reads under `root`, and writes to this machine.
std::unique_ptr<ContainerCgroups> make_container_cgroups(Root root, Hierarchy hierarchy);

}  // namespace coreward
