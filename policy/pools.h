#pragma once

#include <string>

#include "policy/baseline.h"
#include "policy/settings.h"
#include "policy/warning.h"
#include "topology/machine.h"

namespace coreward {

// Every online CPU is in exactly one.
struct Pools {
  CpuSet reserved;
  CpuSet shared;
  CpuSet isolated;

  // With nothing reserved.
  static Pools undivided(const Machine& machine) {
    return {{}, machine.online - machine.isolated(), machine.isolated()};
  }
  bool operator==(const Pools&) const = default;
};

// The pools, and how the reserved one came about.
struct Division {
  Pools pools;
  CpuSet wanted;        // the reserved set with its offline CPUs
  std::string source;   // where that came from, in words
  bool chosen = false;  // by a person, as against by the kubelet's picker
  bool from_kubelet = false;
  CpuSet kubelet_reserved;  // under the static policy, the set that it holds back
};

// Keeps the picks in `baseline` where they still fit the settings, and notes new ones there.
Result<Division> divide_cpus(const Machine& machine, const Settings& settings, Baseline& baseline, Warnings& warnings);

}  // namespace coreward
