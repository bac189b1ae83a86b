#pragma once

#include "policy/node/inputs.h"

namespace coreward {

// Adjusts a limit on the pods' process ids that is ours and not the kubelet's. It leaves a large host room to grow, and
// is never below what the pods use. It is held back where a use that it goes by is unknown.
void fit_pids_limit_to_use(const Inputs& node, Plan& plan);

}  // namespace coreward
