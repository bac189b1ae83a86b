#pragma once

#include "policy/node_plan.h"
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

// For a kubelet whose files changed after it started, where we know what it started with: the plan for that, and
// the cgroups that it will demand at its next start.
NodePlan until_kubelet_restarts(NodePlan running, const NodePlan& next);

// The same where we do not know: whatever comes from its files waits.
NodePlan hold_kubelet_values(NodePlan next, bool runs_static_policy);

// No limit at all, only the cgroups without which the kubelet would not start.
NodePlan essentials_of(NodePlan plan);

}  // namespace coreward
