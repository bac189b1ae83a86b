#pragma once

#include "policy/plan/plan.h"
#include "policy/settings.h"

// What to enforce while the plan that the files give cannot be.
namespace coreward {

// For a kubelet whose files changed after it started, where we know what it started with: the plan for that, and
// the cgroups that it will demand at its next start.
Plan until_kubelet_restarts(Plan running, const Plan& next);

// The same where we do not know: whatever comes from its files waits.
Plan hold_kubelet_values(Plan next, bool runs_static_policy);

// `kubelet` with the CPU policy of `other`, and the options and reserved CPUs that go with it.
KubeletSettings with_cpu_policy_of(const KubeletSettings& other, KubeletSettings kubelet);

// No limit at all, only the cgroups without which the kubelet would not start.
Plan essentials_of(Plan plan);

}  // namespace coreward
