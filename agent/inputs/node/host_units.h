#pragma once

#include "agent/inputs/node/node.h"
#include "policy/plan/host_daemons.h"

namespace coreward {

// The affinities of the host's daemons, from their units' files, their threads, and what we remember. It skips the
// threads that `plan` has confined already.
Result<HostUnits> read_host_units(const Node& node, const NodePlan& plan);

// Saves the services that pin themselves, if they are not those that the file has.
Result<void> remember_daemons(const Node& node, const NodePlan& plan);

}  // namespace coreward
