#pragma once

#include "policy/plan/host_cgroups.h"
#include "policy/plan/plan.h"

namespace coreward {

// Takes each limit out of the plan that no daemon or pod can live in, and widens a limit of ours that leaves no room
// for a reservation inside it. Each draws a warning. What the kubelet writes is left to it. The plan's values must
// still be in the kubelet's units.
void keep_limits_plausible(Plan& plan, const HostInput& input);

}  // namespace coreward
