#pragma once

#include <string>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "policy/settings.h"
#include "topology/base/error.h"

namespace coreward {

// The last good settings may be those of an earlier release, which took a value that this one refuses.
enum class BadValues { kRefuse, kSkip };

// All three are printable. A setting that is not set has the origin "default", and an empty value if that
// default depends on the node.
struct ConfigEntry {
  std::string key;
  std::string value;
  std::string origin;
};

// Our TOML. Later files win.
Result<OwnSettings> parse_own_settings(const std::vector<TextFile>& files, BadValues bad_values = BadValues::kRefuse);

// An entry for each key that has an effect.
std::vector<ConfigEntry> describe_own_settings(const OwnSettings& settings);

}  // namespace coreward
