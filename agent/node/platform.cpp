#include "agent/node/platform.h"

#include <fmt/core.h>

#include "agent/kubelet/containerd_config.h"
#include "cgroupfs/observe.h"

namespace coreward {

// Two trees prove nothing: the old one outlives a change of driver.
MaybeSetting<CgroupDriver> driver_in_use(const Root& root, const Hierarchy& hierarchy, const Settings& settings) {
  MaybeSetting<CgroupDriver> found;
  for (const CgroupDriver driver : {CgroupDriver::kSystemd, CgroupDriver::kCgroupfs}) {
    const Result<CgroupName> pods = pods_cgroup(settings.cgroup_root(), driver);
    if (!pods || !has_qos_children(root, hierarchy, *pods)) continue;
    if (found) return std::nullopt;
    found = {driver, "the kubelet's cgroups in " + pods->path};
  }
  return found;
}

bool systemd_is_init(const Root& root) {
  if (root.exists("/run/systemd/system")) return true;
  return !root.is_live() && root.attribute("/proc/1/comm").value_or("systemd") == "systemd";
}

Setting<CgroupDriver> choose_driver(const Root& root, const Hierarchy& hierarchy, const Settings& settings,
                                    const MaybeSetting<CgroupDriver>& runtime_driver, Warnings& warnings) {
  MaybeSetting<CgroupDriver> evidence = driver_in_use(root, hierarchy, settings);
  const MaybeSetting<CgroupDriver> runtimes =
      runtime_driver && !is_assumed(*runtime_driver) ? runtime_driver : std::nullopt;
  if (!evidence && runtimes && !is_kept_from_kubelet(*runtimes)) evidence = runtimes;
  if (!evidence && settings.kubelet) evidence = settings.kubelet->driver;
  if (!evidence) evidence = runtimes;

  const MaybeSetting<CgroupDriver>& told = settings.own.driver;
  if (told && evidence && *told != *evidence) {
    warnings.push_back({"driver-mismatch",
                        fmt::format("{} is {}, but the pods are under {} (going by {}); set it to \"auto\"",
                                    told->origin, name_of(told->value), name_of(evidence->value), evidence->origin)});
  }
  if (told) return *told;
  if (evidence) return *evidence;
  return Setting<CgroupDriver>{systemd_is_init(root) ? CgroupDriver::kSystemd : CgroupDriver::kCgroupfs,
                               "the init system"};
}

}  // namespace coreward
