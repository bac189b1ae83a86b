#pragma once

#include "agent/node/node.h"
#include "cgroupfs/enforcer.h"

// What changes this machine, under the one lock.
namespace coreward {

struct Applied {
  Decision decision;
  Enforced enforced;  // its warnings include the decision's
};

Result<Applied> apply_plan(const Node& node, const EnforceOptions& options);

// The same with no write to a cgroup, for a service that only observes.
Result<Applied> observe_plan(const Node& node);

// Held for as long as the service runs. It keeps out a second one, and `revert`.
Result<Descriptor> become_the_service();

// Works from the record, so a broken configuration does not stop it.
Result<Enforced> revert_all(const ConfigOverrides& overrides);

}  // namespace coreward
