#pragma once

#include <string>
#include <vector>

#include "topology/base/root.h"
#include "topology/cpu_set.h"

namespace coreward {

struct Interrupt {
  int number = 0;
  std::string device;  // printable; all that share it, or empty
  CpuSet allowed;
  CpuSet targets;  // those of them to which the controller delivers now
  CpuSet fired;    // on which it has since the boot
  bool is_movable = true;
  bool is_per_cpu = false;  // each CPU has its own, such as the timer of arm64

  std::string label() const {
    return "IRQ " + std::to_string(number) + " (" + (device.empty() ? "no device" : device) + ")";
  }
};

// Where debugfs has an interrupt's flags. A snapshot keeps no file's mode, and says here what the mode did.
std::string interrupt_flags_file(int number);
inline constexpr const char* kUnmovableInterruptFlag = "IRQD_NO_BALANCING";

// The numbered ones. The others, such as the local timer, belong to their CPU.
Result<std::vector<Interrupt>> read_interrupts(const Root& root);

}  // namespace coreward
