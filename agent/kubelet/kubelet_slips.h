#pragma once

#include <string>

#include "agent/formats/tree.h"
#include "topology/base/warning.h"

namespace coreward {

// Warns where the kubelet reads a KubeletConfiguration differently from how it was meant: a key that we use is
// misspelt, repeated or wrongly indented, or a value has a type that the kubelet refuses. `file` is printable.
void warn_of_slips(const TreeNode& document, const std::string& file, Warnings& warnings);

}  // namespace coreward
