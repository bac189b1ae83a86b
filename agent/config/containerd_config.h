#pragma once

#include <string>

#include "agent/config/config_files.h"
#include "policy/settings.h"
#include "policy/warning.h"

namespace coreward {

inline constexpr const char* kContainerdConfig = "/etc/containerd/config.toml";

// The cgroup driver of containerd's default runtime, by `config` and its imports. Nothing where they set none, unless
// this is containerd 2, which then tells the kubelet to use cgroupfs. Warns of settings that containerd passes over.
Result<MaybeSetting<CgroupDriver>> containerd_driver(ConfigFiles& files, const std::string& config, Warnings& warnings);

}  // namespace coreward
