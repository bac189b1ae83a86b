#pragma once

#include <string>
#include <string_view>

#include "topology/base/error.h"

namespace coreward {

enum class TrailingBlanks { kRemove, kKeep };

// Undoes what editors do differently. The result is UTF-8 with no byte order mark, and every line ends in "\n". Lines
// keep their numbers. Errors start with `name`.
Result<std::string> plain_text(std::string_view bytes, const std::string& name,
                               TrailingBlanks blanks = TrailingBlanks::kRemove);

}  // namespace coreward
