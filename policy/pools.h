#pragma once

#include "topology/machine.h"

namespace coreward {

// Every online CPU is in exactly one.
struct Pools {
  CpuSet reserved;
  CpuSet shared;
  CpuSet isolated;
  CpuSet of_daemons{};  // those of the last two that the host's pinned daemons have; placement hands them to nobody

  // With nothing reserved.
  static Pools undivided(const Machine& machine) {
    return {{}, machine.online - machine.isolated(), machine.isolated()};
  }
  bool operator==(const Pools&) const = default;
};

}  // namespace coreward
