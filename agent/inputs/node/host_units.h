#pragma once

#include "agent/inputs/node/node.h"
#include "cgroupfs/kernel.h"
#include "policy/node/inputs.h"

namespace coreward {

// The affinities of the host's daemons, from their units' files, their threads, and what we remember. It skips the
// threads that are confined already. `inputs` has all but this.
Result<HostUnits> read_host_units(const Node& node, const Inputs& inputs);

// Saves the services that pin themselves, if they are not those that the file has.
Result<void> remember_daemons(Kernel& kernel, const Plan& plan);

}  // namespace coreward
