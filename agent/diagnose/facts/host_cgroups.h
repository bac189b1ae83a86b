#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/diagnose/facts/controller_availability.h"
#include "agent/diagnose/facts/unit_limits.h"
#include "cgroupfs/hierarchy.h"
#include "policy/plan/host_cgroups.h"

namespace coreward {

struct SeenCgroup : NamedCgroup {
  std::vector<std::string> missing_folders;
  bool exists = false;                         // in any hierarchy
  std::map<Controller, std::string> withheld;  // v2: the ancestor that does not pass a controller down
  std::optional<CpuSet> cpus;
  std::optional<CpuSet> effective;
  std::map<Kind, std::uint64_t> limits;  // those that are set
  std::map<Kind, Value> values;          // every file's value, "max" included
  Result<void> is_legible;               // if this failed, a limit may be set and yet be missing here
  std::optional<std::string> partition;  // v2: what cpuset.cpus.partition says
  Result<UnitLimits> set_by_unit;        // what systemd's files set, for a slice
};

struct CgroupLayout {
  std::vector<SeenCgroup> named{};
  std::map<Controller, Availability> missing_controllers{};  // among those that the kubelet needs
  std::vector<std::string> top_cgroups;                      // the first two levels, outside the pods
  std::vector<std::string> extra_mounts;                     // v1: further mounts of a hierarchy in /sys/fs/cgroup
};

Result<CgroupLayout> read_layout(const Root& root, const Hierarchy& hierarchy, const Machine& machine,
                                 const std::vector<NamedCgroup>& named);

}  // namespace coreward
