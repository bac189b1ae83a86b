#pragma once

#include "policy/node/inputs.h"

namespace coreward {

// Finds the cgroups of the containers that have CPUs of their own, by our ledger or by the kubelet's static policy.
PartitionCandidates partition_candidates(const Inputs& inputs, const Plan& plan, const UndoLog& log);

}  // namespace coreward
