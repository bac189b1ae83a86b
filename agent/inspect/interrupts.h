#pragma once

#include <string>
#include <vector>

#include "topology/cpu_set.h"
#include "topology/root.h"

namespace coreward {

struct Interrupt {
  int number = 0;
  std::string device;  // printable
  CpuSet allowed;
  CpuSet targets;  // those of them to which the controller delivers now
  CpuSet fired;    // on which it has since the boot
  bool is_movable = true;

  std::string label() const { return "IRQ " + std::to_string(number) + " (" + device + ")"; }
};

// The numbered ones. The others, such as the local timer, belong to their CPU.
Result<std::vector<Interrupt>> read_interrupts(const Root& root);

}  // namespace coreward
