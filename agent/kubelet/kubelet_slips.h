#pragma once

#include <string>

#include "agent/formats/tree.h"
#include "topology/base/warning.h"

namespace coreward {

// Where a KubeletConfiguration does not mean to the kubelet what it seems to say: a key of ours that is misspelt,
// repeated or indented too far, and a value of a type that the kubelet refuses. `file` is printable.
Warnings kubelet_slips_in(const TreeNode& document, const std::string& file);

}  // namespace coreward
