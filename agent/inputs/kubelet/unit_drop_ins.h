#pragma once

#include <array>
#include <string>
#include <vector>

#include "policy/cgroup_name.h"
#include "topology/base/root.h"

// Our drop-ins for the kubelet's unit. The kubelet needs them to start, so they stay when our package is removed.
namespace coreward {

inline constexpr const char* kKubeletUnit = "kubelet.service";
// Those that coreward.service is ordered before.
inline constexpr std::array kUnitsWithAKubelet{
    "kubelet.service",       "k3s.service",        "k3s-agent.service",
    "rke2-server.service",   "rke2-agent.service", "k0sworker.service",
    "k0scontroller.service", "microshift.service", "snap.microk8s.daemon-kubelite.service"};
// It has to sort after the file whose line it repeats, which may be the override.conf of `systemctl edit`.
inline constexpr const char* kConfigDirDropIn = "/etc/systemd/system/kubelet.service.d/zz-coreward.conf";
inline constexpr const char* kConfigDir = "/etc/kubernetes/kubelet.conf.d";
inline constexpr const char* kCgroupsDropInName = "50-reserved-cgroups.conf";

// The text of kConfigDirDropIn, from the unit's other files. It fails if the kubelet would not get the flag.
// Nothing if the unit has that flag without our drop-in.
Result<std::optional<std::string>> config_dir_drop_in(const Root& root);

// A drop-in that creates these cgroups, with every controller, before each start of the kubelet.
std::string cgroups_drop_in(const std::vector<CgroupName>& cgroups);
// Whether any unit has the drop-in that cgroups_drop_in makes.
bool has_cgroups_drop_in(const Root& root);

}  // namespace coreward
