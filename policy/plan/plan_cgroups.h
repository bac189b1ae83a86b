#pragma once

#include "policy/plan/plan.h"
#include "policy/settings.h"
#include "topology/machine.h"

namespace coreward {

// How the node keeps its cgroups.
struct Platform {
  CgroupVersion version = CgroupVersion::kV2;
  Naming naming;
};

// The pools, and the values of the host's cgroups and the pods cgroup, as these settings give them. With no
// configuration at all, the plan has pools but no cgroups.
Result<Plan> plan_cgroups(const Machine& machine, const Settings& settings, const Platform& platform,
                          const Baseline& baseline);

}  // namespace coreward
