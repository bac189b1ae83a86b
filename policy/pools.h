#pragma once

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

}  // namespace coreward
