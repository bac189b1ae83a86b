#pragma once

#include <string>
#include <vector>

#include "agent/config/config_files.h"
#include "agent/config/describe.h"
#include "policy/settings.h"
#include "topology/error.h"

namespace coreward {

// Our TOML. Later files win.
Result<OwnSettings> parse_own_settings(const std::vector<TextFile>& files);

// An entry for each key that has an effect.
std::vector<ConfigEntry> describe_own_settings(const OwnSettings& settings);

}  // namespace coreward
