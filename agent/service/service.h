#pragma once

#include "agent/inputs/node/config.h"

namespace coreward {

// Applies the plan and keeps it so, until SIGTERM or SIGINT. The limits stay when it ends.
Result<void> run_service(const ConfigOverrides& overrides);

}  // namespace coreward
