#pragma once

#include <string_view>

#include "topology/base/error.h"

namespace coreward {

// Check stored JSON with this before parsing it. Deep nesting overflows the stack when it is printed again, and a value
// of three bytes can take a hundred in memory.
Result<void> check_json_limits(std::string_view text);

}  // namespace coreward
