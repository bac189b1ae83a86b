#include <exception>

#include <sys/stat.h>

#include "agent/commands/command_line.h"
#include "agent/log.h"

int main(int argc, char** argv) try {
  ::umask(::umask(0) | S_IWGRP | S_IWOTH);  // make_folder relies on it
  return coreward::run_command_line(argc, argv);
} catch (const std::exception& error) {
  coreward::log(coreward::Severity::kError, error.what());
  return coreward::kExitFailure;
}
