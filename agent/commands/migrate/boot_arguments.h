#pragma once

#include "agent/commands/migrate/migrate.h"
#include "agent/inputs/node/node.h"
#include "policy/advice/proposal.h"

// The kernel's arguments for quiet CPUs. A file of ours holds them, and the system's own tool gives them to the boot
// loader: update-grub on Debian and its like, and grubby on Fedora and its like.
namespace coreward {

// "isolcpus=... nohz_full=...", or empty.
std::string boot_arguments_in(const std::optional<std::string>& content);
std::optional<BootCpus> boot_cpus_in(const std::optional<std::string>& content);
const char* boot_tool_of(const FileChange& file);

// Fills in that file, and warns of the reboot. `recorded` is what earlier setups did to it.
Result<void> add_boot_file(const Node& node, const Settings& wanted, const std::optional<BootCpus>& boot,
                           const FileChange& recorded, Migration& migration, MigrationReport& report);
// Unless the kernel runs as the later content of the file says.
void warn_of_reboot(const Root& root, const FileChange& file, MigrationReport& report);

Result<void> switch_boot_arguments(const FileChange& file, Side side);

}  // namespace coreward
