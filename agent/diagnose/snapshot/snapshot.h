#pragma once

#include "agent/inputs/node/config.h"

namespace coreward {

// The files that the read-only commands read, cut down to the parts that they use. Unpacked and given to --root, they
// produce the same answers as the node.
Result<Recording> take_snapshot(const Root& root, const ConfigOverrides& overrides);

// The bytes of a .tar.gz that holds these files and folders.
Result<std::string> to_tar_gz(const Recording& files);

}  // namespace coreward
