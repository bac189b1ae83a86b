#include <exception>

#include <sys/stat.h>

#include "agent/cli/command_line.h"
#include "agent/cli/commands.h"
#include "agent/log.h"

int main(int argc, char** argv) {
  using namespace coreward;
  ::umask(::umask(0) | S_IWGRP | S_IWOTH);  // make_folder relies on it
  try {
    const tl::expected<Invocation, ExitStatus> invocation = parse_command_line(argc, argv);
    return invocation ? run_command(*invocation) : invocation.error();
  } catch (const std::exception& error) {
    log(Severity::kError, error.what());
    return kExitFailure;
  }
}
