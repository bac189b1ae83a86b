#pragma once

#include "policy/node/inputs.h"

namespace coreward {

// Adjusts a limit on the pods' process ids that is ours and not the kubelet's. It leaves a large host room to grow, and
// is never below what the pods use.
void fit_pids_limit_to_use(const Inputs& node, Plan& plan);

}  // namespace coreward
