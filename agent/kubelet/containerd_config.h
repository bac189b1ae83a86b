#pragma once

#include <string>

#include "agent/formats/config_files.h"
#include "policy/settings.h"
#include "topology/base/warning.h"

namespace coreward {

// The cgroup driver of the host's containerd, by the file that its unit names and that file's imports. Warns of
// settings that containerd passes over. Unless the kubelet's endpoint shows that it `is_in_use`, nothing without a
// file.
Result<MaybeSetting<CgroupDriver>> host_containerd_driver(ConfigFiles& files, bool is_in_use,
                                                          const MaybeSetting<CgroupDriver>& kubelet_driver,
                                                          Warnings& warnings);

// The same for a containerd that a distribution brings along.
Result<MaybeSetting<CgroupDriver>> own_containerd_driver(ConfigFiles& files, const std::string& config,
                                                         Warnings& warnings);

// These two are notes at the end of a runtime driver's origin, where people see them and a snapshot keeps them.
// It is containerd 1's, which has no RuntimeConfig call to tell the kubelet.
bool is_kept_from_kubelet(const Setting<CgroupDriver>& driver);
// No file sets it, and containerd is not known to tell the kubelet, so it says nothing of where the pods are.
bool is_assumed(const Setting<CgroupDriver>& driver);

}  // namespace coreward
