#pragma once

#include "agent/node/config.h"

namespace coreward {

// What the read-only commands read, less all that they do not use. As a folder under --root it answers as the node
// does.
Result<Recording> take_snapshot(const Root& root, const ConfigOverrides& overrides);

}  // namespace coreward
