#pragma once

#include <optional>
#include <utility>

#include "topology/base/root.h"

namespace coreward {

// The first two numbers of its release, such as {6, 12}.
using KernelVersion = std::pair<int, int>;

std::optional<KernelVersion> read_kernel_version(const Root& root);

}  // namespace coreward
