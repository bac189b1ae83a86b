#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/formats/config_files.h"

// Our TOML as it last could be used, so that a service that restarts on a broken file goes on as it was. It is in
// /run, so a reboot ends that.
namespace coreward {

std::string format_last_good(const std::vector<TextFile>& files);
// Nothing if the service has had no usable settings since the boot.
Result<std::optional<std::vector<TextFile>>> load_last_good(const Root& root);

}  // namespace coreward
