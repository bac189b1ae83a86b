#pragma once

#include <string_view>

#include "topology/base/error.h"

namespace coreward {

// For JSON that a program stored, before it is parsed whole. Printing it again recurses, and a value of three bytes can
// take a hundred in memory.
Result<void> check_json_limits(std::string_view text);

}  // namespace coreward
