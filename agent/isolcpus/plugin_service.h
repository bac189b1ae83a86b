#pragma once

#include "agent/node/config.h"

namespace coreward {

// Keeps the isolated CPUs on offer to whichever kubelet runs, while the configuration says so. Returns at SIGTERM.
Result<void> offer_isolated_cpus(const ConfigOverrides& overrides);

}  // namespace coreward
