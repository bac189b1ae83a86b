#pragma once

#include <string>
#include <string_view>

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

// What decides how a name is read.
struct Naming {
  CgroupDriver driver = CgroupDriver::kSystemd;
  bool systemd_is_init = true;
};

// Where the kubelet puts its pods, given its `cgroupRoot`.
Result<CgroupName> pods_cgroup(std::string_view cgroup_root, CgroupDriver driver);
// The first cgroup that the kubelet makes below that one.
std::string burstable_path(const CgroupName& pods);
// The cgroup that the kubelet means by a `kubeReservedCgroup` or `systemReservedCgroup`.
Result<CgroupName> kubelet_cgroup(std::string_view name, Naming naming);
// The cgroup that a name in our TOML means: as the kubelet reads it, but a unit's name always means that unit.
Result<CgroupName> own_cgroup(std::string_view name, Naming naming);

// Whether a path from a file of ours is still a clean one, which cannot leave the hierarchy.
bool is_cgroup_path(std::string_view path);
}  // namespace coreward
