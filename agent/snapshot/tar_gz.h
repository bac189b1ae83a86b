#pragma once

#include <string>

#include "topology/base/root.h"

namespace coreward {

// The bytes of a .tar.gz that holds these files and folders.
Result<std::string> to_tar_gz(const Recording& files);

}  // namespace coreward
