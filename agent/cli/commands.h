#pragma once

#include "agent/cli/command_line.h"

namespace coreward {

// Prints the result on standard output, and warnings and errors on standard error.
ExitStatus run_command(const Invocation& invocation);

// The commands that are implemented outside commands.cpp.
Result<ExitStatus> render(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_diagnosis(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_explanation(const Invocation& invocation, const Root& root);
Result<ExitStatus> save_snapshot(const Invocation& invocation, const Root& root);

}  // namespace coreward
