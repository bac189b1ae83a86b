#pragma once

#include <string>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "policy/settings.h"
#include "topology/base/error.h"

namespace coreward {

// kSkip is for the saved last good settings, in which an earlier release may have accepted a value that we refuse.
enum class BadValues { kRefuse, kSkip };

// One setting as `coreward config` shows it, in printable text. An unset one has the origin "default", and an empty
// value if that default depends on the node.
struct ConfigEntry {
  std::string key;
  std::string value;
  std::string origin;
};

// Parses our TOML files. A later file overrides an earlier one.
Result<OwnSettings> parse_own_settings(const std::vector<TextFile>& files, BadValues bad_values = BadValues::kRefuse);

// An entry for each key that has an effect.
std::vector<ConfigEntry> describe_own_settings(const OwnSettings& settings);

}  // namespace coreward
