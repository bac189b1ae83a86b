#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include "agent/inputs/formats/config_files.h"

namespace coreward {

using KeyValues = nlohmann::ordered_json;

// Our drop-in for the kubelet with these keys of its top level set. `featureGates` is merged, and any other replaced. A
// null is written, to clear what other files set. In YAML all other lines stay as they are, comments too.
Result<std::string> set_keys(const TextFile& file, KeyValues keys);

}  // namespace coreward
