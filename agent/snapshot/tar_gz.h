#pragma once

#include <string>

#include "topology/base/root.h"

namespace coreward {

// An archive of plain files and folders. libarchive would bring a dozen more libraries into the boot path for this.
Result<std::string> to_tar_gz(const Recording& files);

}  // namespace coreward
