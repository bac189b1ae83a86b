#pragma once

#include <string_view>

#include "policy/plan/cpu_pools.h"

namespace coreward {

// Who pins containers afterwards.
enum class MigrationTarget { kPlacement, kStatic, kNobody };

constexpr std::string_view name_of(MigrationTarget target) {
  return target == MigrationTarget::kStatic ? "static" : target == MigrationTarget::kPlacement ? "placement" : "nobody";
}

// The settings with which the other one pins containers by the same rules and from the same CPUs, as far as it can.
// `settings` must have the kubelet's, and `pools` are those in force.
Settings carried_over(Settings settings, const CpuPools& pools, MigrationTarget to);

}  // namespace coreward
