#pragma once

#include <string>

#include "policy/plan/baseline.h"
#include "policy/pools.h"
#include "policy/settings.h"
#include "topology/base/diagnostic.h"
#include "topology/machine.h"

namespace coreward {

// The pools, and where the reserved set came from.
struct CpuPools : Pools {
  CpuSet reserved_with_offline{};  // `reserved` has only those that are online
  std::string reserved_source{};   // the setting that chose them, for messages
  bool is_chosen = false;          // false if the static policy picked them itself
  bool from_kubelet = false;
  CpuSet kubelet_reserved{};  // the static policy's reserved CPUs; empty under other policies
};

// Reuses the reserved CPUs that `baseline` records while they still fit the settings, and records any new pick there.
Result<CpuPools> divide_cpus(const Machine& machine, const Settings& settings, Baseline& baseline,
                             Diagnostics& warnings);

}  // namespace coreward
