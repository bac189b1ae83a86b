#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "agent/diagnose/facts/cgroup_load.h"

namespace coreward {

// Who uses the node's memory, CPUs and process ids.
struct NodeLoad {
  CgroupLoad pods;
  std::map<std::string, CgroupLoad> above_pods;  // by path
  std::map<std::string, CgroupLoad> host;        // all other cgroups outside the pods cgroup, by path
  std::set<std::string> named_like_pods;         // outside the pods cgroup; they are not read, and not in `host`
  Result<std::string> meminfo;
  std::uint64_t threads = 0;  // by /proc/loadavg, which also counts those of the root cgroup

  std::optional<std::uint64_t> meminfo_bytes(const char* key) const;
  // Nothing if the kernel tells it for none of the host's cgroups.
  std::optional<std::uint64_t> used_by_host(Kind kind) const;
  // The memory.min of the top-level cgroup that holds this one.
  std::uint64_t floor_above(const std::string& path) const;
  // Whether the files of all these cgroups could be read.
  Result<void> is_legible() const;
};

Result<NodeLoad> read_node_load(const Root& root, const Hierarchy& hierarchy, const std::string& pods_path);

}  // namespace coreward
