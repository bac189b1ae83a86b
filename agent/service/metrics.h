#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "agent/nri/placement_state.h"
#include "cgroupfs/enforcer.h"
#include "policy/pools.h"

namespace coreward {

struct Metrics {
  Pools pools;
  bool in_sync = false;
  bool config_valid = false;
  std::map<ItemKey, std::uint64_t> repairs;
  std::map<ItemKey, std::uint64_t> errors;
  std::vector<ItemKey> contested;
  std::int64_t last_success = 0;  // seconds since 1970
  std::optional<PlacementState> placement;
};

// In Prometheus' text format. The names are an interface.
std::string format_metrics(const Metrics& metrics);

}  // namespace coreward
