#pragma once

#include "agent/cli/command_line.h"

namespace coreward {

// Prints the result on standard output, and warnings and errors on standard error.
ExitStatus run_command(const Invocation& invocation);

}  // namespace coreward
