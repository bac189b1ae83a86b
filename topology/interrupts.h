#pragma once

#include <string>
#include <vector>

#include "topology/base/root.h"
#include "topology/cpu_set.h"

namespace coreward {

// /proc/interrupts has a column for each CPU, so it can be far larger than other kernel files.
inline constexpr std::size_t kLargestInterruptTable = std::size_t{256} << 20;

struct Interrupt {
  int number = 0;
  std::string device;  // the printable names of all devices that share it, or empty
  CpuSet allowed;
  CpuSet fired{};  // the CPUs on which it has fired since the boot
  bool is_movable = true;
  bool is_per_cpu = false;  // each CPU has its own, such as the timer of arm64
  // These two cost a read each, so `read_interrupts` leaves them out.
  std::optional<int> node{};          // its device's NUMA node, if the kernel knows one
  std::optional<CpuSet> effective{};  // the CPUs to which it is delivered now

  std::string label() const {
    return "IRQ " + std::to_string(number) + " (" + (device.empty() ? "no device" : device) + ")";
  }
};

// The debugfs file with an interrupt's flags. A snapshot loses file modes, so it marks unmovable interrupts there.
std::string interrupt_flags_file(int number);
inline constexpr const char* kUnmovableInterruptFlag = "IRQD_NO_BALANCING";

// Reads the numbered interrupts. The named ones, such as the local timer, cannot be moved off their CPU.
Result<std::vector<Interrupt>> read_interrupts(const Root& root);

// Any allowed CPU counts where the kernel does not say.
Result<CpuSet> read_effective_affinity(const Root& root, const Interrupt& interrupt);
std::optional<int> read_node_of(const Root& root, const Interrupt& interrupt);

}  // namespace coreward
