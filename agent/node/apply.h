#pragma once

#include "agent/node/node.h"
#include "cgroupfs/enforcer.h"

// The two things that change this machine. Each takes the one lock.
namespace coreward {

struct Applied {
  Decision decision;
  Enforced enforced;  // its warnings include the decision's
};

Result<Applied> apply_plan(const Node& node, const EnforceOptions& options);

// Works from the record, so a broken configuration does not stop it.
Result<Enforced> revert_all(const ConfigOverrides& overrides);

}  // namespace coreward
