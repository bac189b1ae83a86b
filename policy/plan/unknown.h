#pragma once

#include <algorithm>

#include "topology/base/diagnostic.h"

namespace coreward {

// The id of the warning that a file of the node could not be read, so that what depends on it is left alone.
inline constexpr const char* kNodeUnreadable = "node-unreadable";

// Whether a part of the node was left alone because something is unknown. The node is then not in sync.
inline bool tells_of_unknown(const Diagnostics& warnings) {
  return std::ranges::any_of(warnings, [](const Diagnostic& warning) {
    return warning.id == kNodeUnreadable || warning.id == "kubelet-settings-unknown" || warning.id == "quiet-unknown";
  });
}

}  // namespace coreward
