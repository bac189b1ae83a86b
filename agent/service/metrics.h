#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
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

struct UnplacedStarts {
  std::uint64_t count = 0;
  std::int64_t last_found_at = 0;  // seconds since 1970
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
  std::int64_t last_pass = 0;
  std::optional<Placement> placement;
  std::optional<UnplacedStarts> unplaced;  // it outlasts the plugin, so that a scrape after a stop still sees it
  bool wants_placement = false;
  bool containers_in_sync = true;  // by the last audit
  QuietMetrics quiet;
  NodeUsage usage;

  bool is_placing() const { return placement && placement->inactive.empty(); }
  bool placement_in_sync() const { return !wants_placement || (is_placing() && containers_in_sync); }
};

// In Prometheus' text format. The names are an interface.
std::string format_metrics(const Metrics& metrics);
// The same text as a service that has ended leaves it: nothing is in sync, and nothing is placed.
std::string as_stopped(std::string_view metrics_text);

}  // namespace coreward
