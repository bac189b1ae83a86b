#pragma once

#include "policy/node/inputs.h"

namespace coreward {

// The driver under which the kubelet has built its tree, if it has built exactly one.
MaybeSetting<CgroupDriver> driver_in_use(const Inputs& node, const Settings& settings);

// The driver that our TOML names, or else the best evidence of the one that the kubelet uses.
Setting<CgroupDriver> choose_driver(const Inputs& node, const Settings& settings, Diagnostics& warnings);

// Where the pods are, which on a broken node need not be where a plan would put them.
struct PodsLocation {
  MaybeSetting<CgroupDriver> driver_in_use;
  Naming naming;
  CgroupName pods_cgroup;
  std::optional<CgroupName> second_pods_cgroup;  // under the other driver
};
PodsLocation locate_pods(const Inputs& node, Settings settings);

}  // namespace coreward
