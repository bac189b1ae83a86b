#pragma once

#include <string>

#include "policy/plan/baseline.h"
#include "policy/pools.h"
#include "policy/settings.h"
#include "topology/base/warning.h"
#include "topology/machine.h"

namespace coreward {

// The pools, and how the reserved one came about.
struct CpuPools : Pools {
  CpuSet reserved_with_offline{};  // `reserved` has only those that are online
  std::string reserved_source{};   // where that came from, in words
  bool is_chosen = false;          // by a person, as against by the kubelet's picker
  bool from_kubelet = false;
  CpuSet kubelet_reserved{};  // under the static policy, the set that it holds back
};

// Keeps the picks in `baseline` where they still fit the settings, and notes new ones there.
Result<CpuPools> divide_cpus(const Machine& machine, const Settings& settings, Baseline& baseline, Warnings& warnings);

}  // namespace coreward
