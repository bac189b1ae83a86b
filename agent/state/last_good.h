#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "cgroupfs/kernel.h"

// Our TOML as it last could be used, so that a service that restarts on a broken file goes on as it was. One
// copy is in /var/lib, to outlast a reboot. The other is in /run, for a node whose disk is full or read-only.
namespace coreward {

Result<void> save_last_good(Kernel& kernel, const std::vector<TextFile>& files);
// Release 0.2.0 kept them only until a reboot. This gives those a copy that lasts.
void migrate_last_good(Kernel& kernel);
// Nothing if the service has never had usable settings.
Result<std::optional<std::vector<TextFile>>> load_last_good(const Root& root);

}  // namespace coreward
