#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "topology/base/root.h"
#include "topology/kernel_command_line.h"
#include "topology/machine.h"

// What the kernel was asked at boot about CPUs and the clock, what it made of that, and what it will be asked next.
namespace coreward {

// An argument in one of the files from which the boot loader's menu is made.
struct WrittenArgument {
  std::string text;
  std::string file;
  std::string dropped_by{};         // a later file that sets the same variable without it
  bool is_from_this_setup = false;  // `coreward setup` has written it since the boot
};

struct ClockSources {
  std::string current;
  std::vector<std::string> available;
};

struct BootFacts {
  // Only those that `cpu_arguments_in` keeps. Nothing if a capture has no /proc/cmdline.
  Result<std::optional<std::vector<BootArgument>>> arguments;
  Result<std::vector<WrittenArgument>> written;

  // The rest is read only where an argument calls for it.
  int last_possible_cpu = 0;
  bool has_nohz_full_file = false;
  std::string config_file;
  std::set<std::string, std::less<>> built;      // of the kernel's options that matter here, by `config_file`
  std::set<std::string, std::less<>> not_built;  // an option that is in neither set is unknown
  Result<CpuSet> default_irq_affinity;
  Result<ClockSources> clock;

  // The last argument of that name that the kernel has seen, or null.
  const BootArgument* find(std::string_view name) const;
};

BootFacts read_boot_facts(const Root& root, const Machine& machine, bool has_pinned_cpus);

// The argument about CPUs or the clock that `name` is, or is a slip for. Empty for any other.
std::string_view intended_argument(std::string_view name);

// The arguments about CPUs and the clock, misspelt or not. Where a space has cut one's list, its `text` has the rest.
std::vector<BootArgument> cpu_arguments_in(std::string_view command_line);

// Reduces a file to what `read_boot_facts` reads, for a snapshot. Nothing for any other file.
std::optional<std::string> redact_boot_file(const std::string& path, const std::string& text);
// A snapshot keeps no times, so it has this line in a file that `coreward setup` has written since the boot.
inline constexpr std::string_view kWrittenSinceBoot = "# Written since the boot.\n";

}  // namespace coreward
