#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/config/config_files.h"
#include "policy/settings.h"

namespace coreward {

// The driver that the container runtime's files name. The kubelet's `endpoint`, which may be empty, and the folder of
// k3s or RKE2 tell which runtime counts. A broken file is only a warning, since other evidence can stand in.
MaybeSetting<CgroupDriver> find_runtime_driver(ConfigFiles& files, const std::string& endpoint,
                                               const std::optional<std::string>& rancher_folder,
                                               std::vector<std::string>& warnings);

}  // namespace coreward
