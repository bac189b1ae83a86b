#pragma once

#include <string_view>

#include "policy/warning.h"

namespace coreward {

enum class Severity { kInfo, kWarning, kError };

// One line on standard error.
void log(Severity severity, std::string_view message);
void log(const Warning& warning);

}  // namespace coreward
