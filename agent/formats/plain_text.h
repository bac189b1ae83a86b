#pragma once

#include <string>
#include <string_view>

#include "topology/base/error.h"

namespace coreward {

// A file as an editor saved it, made plain: UTF-8 with no byte order mark, "\n" at the end of every line, and no
// blanks before it. Lines keep their numbers. Errors start with `name`.
Result<std::string> plain_text(std::string_view bytes, const std::string& name);

}  // namespace coreward
