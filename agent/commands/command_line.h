#pragma once

#include "agent/exit_status.h"

namespace coreward {

ExitStatus run_command_line(int argc, const char* const* argv);

}  // namespace coreward
