#pragma once

#include "agent/inputs/node/read_inputs.h"
#include "cgroupfs/enforcer.h"

// What changes a node, under the one lock.
namespace coreward {

// Held from the reading of our state until the last write.
Result<Descriptor> take_lock(Kernel& kernel);
// Held for as long as the service runs. It keeps out a second one, and `revert`.
Result<Descriptor> become_the_service(Kernel& kernel);
bool service_is_running();

// The steps after `make_plan`: it saves what the next plan needs, and enforces the one in force. In observe mode it
// only compares. The warnings do not include the decision's.
Result<Enforced> carry_out(Kernel& kernel, const Node& node, const Inputs& inputs, const Decision& decision,
                           const EnforceOptions& options);

// The command `apply`, on this machine. Its changes go into the journal.
struct Applied {
  Decision decision;
  Enforced enforced;
};
Result<Applied> apply_once(const Node& node, bool force);

// A kubelet that ran on after a migration was cut off may have saved the old policy, and would refuse that file at its
// next start. Returns whether there was such a file.
Result<bool> discard_cpu_state_left_by_migration(Kernel& kernel, const Node& node);

// Works from the undo log, so a broken configuration does not stop it. The first is for this machine, and logs there.
Result<Enforced> revert_all(const ConfigOverrides& overrides);
Result<Enforced> revert_all(Kernel& kernel, const ConfigOverrides& overrides);

}  // namespace coreward
