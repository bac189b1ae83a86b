#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace coreward {

struct BootArgument {
  std::string name;                  // with an underscore for each dash, which are the same to the kernel
  std::optional<std::string> value;  // nothing without "="
  std::string text;                  // as it was typed, less its quotes
  bool is_for_init = false;          // it follows "--", so the kernel does not look at it
};

// Splits as the kernel does, so quotes protect spaces.
std::vector<BootArgument> parse_kernel_command_line(std::string_view command_line);

// The value of isolcpus=, such as "managed_irq,domain,2-7".
struct IsolcpusValue {
  bool has_domain = false;  // also where no flag is known, since it is the default
  bool has_nohz = false;
  bool has_managed_irq = false;
  std::vector<std::string> unknown_flags;
  std::string list;
};

// See https://github.com/torvalds/linux/blob/master/kernel/sched/isolation.c.
IsolcpusValue parse_isolcpus(std::string_view value);

}  // namespace coreward
