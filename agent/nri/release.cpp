#include "agent/nri/release.h"

#include "agent/nri/placement_state.h"
#include "cgroupfs/container_cgroups.h"
#include "cgroupfs/files.h"

namespace coreward {

std::vector<Item> release_containers(const Machine& machine, const Hierarchy& hierarchy, bool widen) {
  const std::optional<PlacementState> state = load_placement(Root()).value_or(std::nullopt);
  std::vector<Item> items;
  if (state && widen) {
    const std::unique_ptr<ContainerCgroups> cgroups = make_container_cgroups(hierarchy);
    for (const CgroupName& name : state->cgroups) {
      const std::optional<CpuSet> actual = cgroups->cpus(name);
      // v2 cuts a cpuset to its parent's by itself.
      const CpuSet all =
          hierarchy.is_v1() ? cgroups->cpus({parent_of(name.path), ""}).value_or(CpuSet()) : machine.present;
      if (!actual || actual->empty() || all.empty() || *actual == all) continue;
      const Result<void> set = cgroups->set_cpus(name, all);
      items.push_back({name.path, "cpuset.cpus", actual->str(), all.str(), set ? State::kChanged : State::kFailed,
                       set ? "placement is off" : set.error().message});
    }
    for (const auto& [path, lifted] : state->lifted) {
      if (!cgroups->cpus(lifted.cgroup) || cgroups->quota(lifted.cgroup)) continue;
      const Result<void> set = cgroups->set_quota(lifted.cgroup, lifted.milli);
      items.push_back({path, hierarchy.is_v1() ? "cpu.cfs_quota_us" : "cpu.max", "no limit",
                       std::to_string(lifted.milli) + "m", set ? State::kChanged : State::kFailed,
                       set ? "placement is off" : set.error().message});
    }
  }
  if (in_sync(items)) (void)remove_path(kPlacementFile);
  return items;
}

}  // namespace coreward
