#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/config/config.h"

namespace coreward {

// All three are printable. A setting that is not set has the origin "default", and an empty value if that
// default depends on the node.
struct ConfigEntry {
  std::string key;
  std::string value;
  std::string origin;
};

// Each effective setting: ours by their TOML keys, then the kubelet's as "kubelet." and the field's name, then
// "runtime.cgroup_driver" if it is known.
std::vector<ConfigEntry> describe(const Config& config);

std::string_view name_of(CgroupDriver driver);

}  // namespace coreward
