#pragma once

#include "agent/inputs/node/config.h"

namespace coreward {

// Keeps the isolated CPUs on offer to whichever kubelet runs, and serves PodResources, each while the configuration
// says so. Returns at SIGTERM.
Result<void> serve_kubelet_apis(const ConfigOverrides& overrides);

}  // namespace coreward
