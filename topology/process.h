#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "topology/root.h"

namespace coreward {

// What /proc/PID/stat says of a process or a thread.
struct Process {
  int pid = 0;
  std::string name;
  bool is_kernel_thread = false;
  bool has_exited = false;
  std::uint64_t start_ticks = 0;  // hundredths of a second after boot
};

// Nothing if it is gone, which is normal.
std::optional<Process> read_process(const Root& root, int pid);

}  // namespace coreward
