#pragma once

#include "agent/inputs/node/quiet.h"
#include "cgroupfs/enforcer.h"

// What changes this machine, under the one lock.
namespace coreward {

struct Applied {
  Decision decision;
  Enforced enforced;  // its warnings include the decision's
};

struct AppliedQuiet {
  std::optional<QuietPlan> plan;
  Enforced enforced;  // its warnings include the plan's
};

// The host's cgroups.
Result<Applied> apply_plan(const Node& node, const EnforceOptions& options);

// Quiet CPUs, given the plan for the host's cgroups. In observe mode it only compares.
Result<AppliedQuiet> apply_quiet(const Node& node, const NodePlan& host, QuietHints& hints,
                                 const EnforceOptions& options);

// Enforces a plan from `plan_containers`. The host's plan is needed only to rebuild a damaged record.
Result<Enforced> apply_containers(const Node& node, const NodePlan& host, const NodePlan& containers,
                                  const EnforceOptions& options);

// As `apply_plan` with no write to a cgroup, for a service that only observes.
Result<Applied> observe_plan(const Node& node);

// Held for as long as the service runs. It keeps out a second one, and `revert`.
Result<Descriptor> become_the_service();
bool service_is_running();
// A kubelet that ran on after a migration was cut off may have saved the old policy, and would refuse that file at its
// next start. Returns whether there was such a file.
Result<bool> discard_cpu_state_left_by_migration(const Node& node);

// Works from the record, so a broken configuration does not stop it.
Result<Enforced> revert_all(const ConfigOverrides& overrides);

}  // namespace coreward
