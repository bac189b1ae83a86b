#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "policy/settings.h"
#include "topology/base/error.h"
#include "topology/base/path.h"

namespace coreward {

struct CgroupName {
  std::string path;  // from the hierarchy's root: "/kube.slice/kube-reserved.slice"
  std::string unit;  // the systemd unit that owns it, if one does

  bool is_slice() const { return unit.ends_with(".slice"); }
  // A service or a scope has a cgroup only while it runs, and we never start one.
  bool comes_and_goes() const { return !unit.empty() && !is_slice(); }
  bool operator==(const CgroupName&) const = default;
};

// The same name means a different cgroup under each driver, and without systemd.
struct Naming {
  CgroupDriver driver = CgroupDriver::kSystemd;
  bool systemd_is_init = true;
};

// Where the kubelet puts its pods, given its `cgroupRoot`. Names become slices as in
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/cgroup_manager_linux.go.
Result<CgroupName> pods_cgroup(std::string_view cgroup_root, CgroupDriver driver);
// The pods cgroup under each driver that accepts this `cgroupRoot`.
std::vector<CgroupName> possible_pods_cgroups(std::string_view cgroup_root);
// The highest cgroup at or above `path` that holds none of `pods`. Empty if there is none, as for a path among the
// pods.
std::string topmost_beside(const std::vector<CgroupName>& pods, std::string_view path);
// The cgroup of the Burstable QoS class, which is the first that the kubelet creates below the pods cgroup.
std::string burstable_path(const CgroupName& pods);
// Those of the Burstable and the BestEffort class. Guaranteed pods have none.
std::array<CgroupName, 2> qos_cgroups(const CgroupName& pods);
std::string guaranteed_pod_path(const CgroupName& pods, std::string uid);
// The cgroup that the kubelet means by a `kubeReservedCgroup` or `systemReservedCgroup`.
Result<CgroupName> kubelet_cgroup(std::string_view name, Naming naming);
// The cgroup that a name in our TOML means: as the kubelet reads it, but a unit's name always means that unit.
Result<CgroupName> own_cgroup(std::string_view name, Naming naming);

// Whether a path that was read back from our state is normalised, so that it cannot lead out of the hierarchy.
bool is_cgroup_path(std::string_view path);
}  // namespace coreward
