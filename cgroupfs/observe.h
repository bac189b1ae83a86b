#pragma once

#include <map>
#include <optional>
#include <string>

#include "cgroupfs/hierarchy.h"
#include "policy/plan/node_plan.h"

namespace coreward {

// What the kernel's files say of one cgroup.
struct Observed {
  bool exists = false;
  Controllers controllers;                    // those that work for this cgroup
  std::map<Attribute, std::string> files;     // of its wanted values, those that are there
  std::optional<CpuSet> effective_cpus;       // v2: what its parents leave of its cpuset
  CpuSet partitioned_cpus;                    // v2: those that are missing there because partitions below it have them
  std::map<Attribute, std::uint64_t> in_use;  // memory that cannot simply be dropped, and processes

  std::optional<std::string> text(Attribute attribute) const;
  // Whether it and the partitions below it have just these CPUs; nothing if the kernel does not say.
  std::optional<bool> is_granted(const CpuSet& cpus) const;
  bool meets(const WantedValue& want) const;
};

Result<Observed> observe(const Root& root, const Hierarchy& hierarchy, const CgroupPlan& cgroup);

// Trimmed. Nothing if the file or its cgroup is gone.
Result<std::optional<std::string>> read_cgroup_file(const Root& root, const std::string& path);

// Of a memory or pids limit, from the cgroup's folder. Nothing if it has no such file.
Result<std::optional<std::uint64_t>> read_use(const Root& root, const std::string& folder, Attribute attribute,
                                              bool v1);

// Whether the kubelet has built its tree here.
bool has_qos_children(const Root& root, const Hierarchy& hierarchy, const CgroupName& pods);
// No child and no process, in any hierarchy.
bool is_empty(const Root& root, const Hierarchy& hierarchy, const CgroupName& name);

}  // namespace coreward
