#pragma once

#include "policy/placement/allocate.h"
#include "policy/pools.h"

namespace coreward {

struct PlacementRules {
  PickTopology topology;
  Pools pools;
  AllocationRules allocation;
  InitCpus init_cpus = InitCpus::kRepack;
  CpuSet offered{};             // the isolated CPUs that the kubelet hands out as devices
  CpuSet exclusive_isolated{};  // the isolated CPUs that we hand out as exclusive ones
  Alignment alignment = Alignment::kPreferred;
  CpuSet withheld{};  // about to leave their pool, so they are the last to be handed out

  // Where exclusive CPUs come from.
  CpuSet assignable() const { return pools.shared | exclusive_isolated; }
};

// The options come from `pods.options` in our TOML, or else from the kubelet. The topology policy is the kubelet's.
PlacementRules make_placement_rules(const Machine& machine, Pools pools, const Settings& settings);

}  // namespace coreward
