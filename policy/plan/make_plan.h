#pragma once

#include "policy/plan/node_plan.h"
#include "policy/settings.h"
#include "topology/machine.h"

namespace coreward {

// How the node keeps its cgroups.
struct Platform {
  CgroupVersion version = CgroupVersion::kV2;
  Naming naming;
};

// How to divide the node. With no configuration at all, the plan has pools but no cgroups.
Result<NodePlan> make_plan(const Machine& machine, const Settings& settings, const Platform& platform,
                           const Baseline& baseline);

}  // namespace coreward
