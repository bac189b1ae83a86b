#include "policy/node/driver_choice.h"

#include <utility>

#include <fmt/core.h>

namespace coreward {

// Two trees prove nothing: the old one outlives a change of driver.
MaybeSetting<CgroupDriver> driver_in_use(const Inputs& node, const Settings& settings) {
  MaybeSetting<CgroupDriver> found;
  for (const CgroupName& pods : possible_pods_cgroups(settings.cgroup_root())) {
    if (!node.pods_trees.contains(pods.path)) continue;
    if (found) return std::nullopt;
    found = {pods.is_slice() ? CgroupDriver::kSystemd : CgroupDriver::kCgroupfs,
             "the kubelet's cgroups in " + pods.path};
  }
  return found;
}

Setting<CgroupDriver> choose_driver(const Inputs& node, const Settings& settings, Diagnostics& warnings) {
  MaybeSetting<CgroupDriver> evidence = driver_in_use(node, settings);
  if (!evidence && node.runtime_tells_kubelet) evidence = node.runtime_driver;
  if (!evidence && settings.kubelet) evidence = settings.kubelet->driver;
  if (!evidence) evidence = node.runtime_driver;

  const MaybeSetting<CgroupDriver>& own = settings.own.driver;
  if (own && evidence && *own != *evidence) {
    warnings.push_back(
        {"driver-mismatch", fmt::format("{} is {}, but the pods are under {} (going by {}); set it to \"auto\"",
                                        own->origin, name_of(own->value), name_of(evidence->value), evidence->origin)});
  }
  if (own) return *own;
  if (evidence) return *evidence;
  return {node.systemd_is_init ? CgroupDriver::kSystemd : CgroupDriver::kCgroupfs, "the init system"};
}

PodsLocation locate_pods(const Inputs& node, Settings settings) {
  PodsLocation found;
  // Our own setting says where the pods should be, so it counts only while there are none.
  const MaybeSetting<CgroupDriver> own = std::exchange(settings.own.driver, std::nullopt);
  found.driver_in_use = driver_in_use(node, settings);
  if (!found.driver_in_use) settings.own.driver = own || !settings.kubelet ? own : settings.kubelet->driver;
  Diagnostics ignored;
  const CgroupDriver driver = choose_driver(node, settings, ignored).value;
  found.naming = {driver, node.systemd_is_init};

  const std::string top = settings.cgroup_root();
  found.pods_cgroup = pods_cgroup(top, driver).value_or(*pods_cgroup("/", driver));
  const Result<CgroupName> other =
      pods_cgroup(top, driver == CgroupDriver::kSystemd ? CgroupDriver::kCgroupfs : CgroupDriver::kSystemd);
  if (other && node.pods_trees.contains(other->path) && node.pods_trees.contains(found.pods_cgroup.path))
    found.second_pods_cgroup = *other;
  return found;
}

}  // namespace coreward
