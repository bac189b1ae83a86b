#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/placement/pinning.h"

namespace coreward {

// What is wrong in the key or the value of an annotation that seems meant to tune CPUs. `containers` are the names of
// the pod's, or empty if they are unknown.
std::optional<Reason> slip_in_tuning_annotation(std::string_view key, std::string_view value,
                                                const std::vector<std::string>& containers);

}  // namespace coreward
