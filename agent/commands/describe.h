#pragma once

#include <vector>

#include "agent/inputs/config/own_config.h"
#include "agent/inputs/node/config.h"

namespace coreward {

// Each effective setting: ours by their TOML keys, then the kubelet's as "kubelet." and the field's name, then
// "runtime.cgroup_driver" if it is known.
std::vector<ConfigEntry> describe(const Config& config);

}  // namespace coreward
