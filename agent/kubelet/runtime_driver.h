#pragma once

#include <optional>
#include <string>

#include "agent/formats/config_files.h"
#include "policy/settings.h"
#include "topology/base/warning.h"

namespace coreward {

// The driver that the container runtime's files name. The kubelet's `endpoint`, which may be empty, and the file of a
// distribution's own containerd tell which runtime counts. A broken file is only a warning, since other evidence can
// stand in. `kubelet_driver` is the driver that the kubelet's own settings name.
MaybeSetting<CgroupDriver> find_runtime_driver(ConfigFiles& files, const std::string& endpoint,
                                               const std::optional<std::string>& own_containerd,
                                               const MaybeSetting<CgroupDriver>& kubelet_driver, Warnings& warnings);

}  // namespace coreward
