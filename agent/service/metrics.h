#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "policy/advice/usage.h"
#include "policy/plan/placement.h"

namespace coreward {

// A cgroup, and the name of a file in it.
using CgroupFile = std::pair<std::string, std::string>;

struct QuietMetrics {
  bool is_enabled = false;
  bool in_sync = true;
  CpuSet cpus;
  std::map<std::string, std::size_t> unmoved;  // by the reason
  std::map<Kind, std::uint64_t> changes;
  std::map<Kind, std::uint64_t> errors;
};

struct Metrics {
  Pools pools;
  std::vector<NumaNode> nodes;
  bool in_sync = false;
  bool config_valid = false;
  std::map<CgroupFile, std::uint64_t> repairs;
  std::map<CgroupFile, std::uint64_t> errors;
  std::vector<CgroupFile> contested;
  std::int64_t last_success = 0;  // seconds since 1970
  std::optional<Placement> placement;
  bool wants_placement = false;
  bool containers_in_sync = true;  // by the last audit
  QuietMetrics quiet;
  NodeUsage usage;

  bool is_placing() const { return placement && placement->inactive.empty(); }
  bool placement_in_sync() const { return !wants_placement || (is_placing() && containers_in_sync); }
};

// In Prometheus' text format. The names are an interface.
std::string format_metrics(const Metrics& metrics);

}  // namespace coreward
