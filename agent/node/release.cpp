#include "agent/node/release.h"

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "agent/state/placement_file.h"
#include "cgroupfs/container_cgroups.h"
#include "cgroupfs/container_files.h"
#include "cgroupfs/files.h"
#include "cgroupfs/limit_table.h"

namespace coreward {
namespace {

constexpr const char* kWhy = "placement is off";

struct Release {
  Difference item;
  std::function<Result<void>()> write;
};

// Nothing if the state is damaged.
std::optional<PlacementState> what_we_placed(const Root& root, const Settings& settings, Warnings& warnings) {
  if (settings.kubelet && settings.kubelet->static_policy.value) return PlacementState();
  const Result<std::optional<PlacementState>> state = load_placement(root);
  if (state) return state->value_or(PlacementState());
  warnings.push_back(
      {"state-unusable",
       state.error().message +
           "; containers that were placed keep their CPUs, and stay without a quota, until they are recreated"});
  return std::nullopt;
}

// Without the state nothing tells who has pinned a container or what its quota was, so they are only named.
void name_what_is_left(const Hierarchy& hierarchy, const std::string& cgroup, bool is_guaranteed_level,
                       std::vector<Difference>& items) {
  constexpr const char* kUnknown = "placement.json is damaged, so this stays until the pod is recreated";
  const Root root;
  const auto children_of = [&](const std::string& path) {
    std::vector<std::string> paths = root.subdirectories(hierarchy.folder(Controller::kCpuset, path));
    for (std::string& child : paths) child = fmt::format("{}/{}", path, child);
    return paths;
  };
  for (const std::string& path : children_of(cgroup)) {
    // The two other classes of pods each have a level of their own.
    if (!container_id_in(path).starts_with("pod") && !path.substr(cgroup.size()).starts_with("/pod")) {
      if (is_guaranteed_level) name_what_is_left(hierarchy, path, false, items);
      continue;
    }
    const CgroupFiles pod{root, hierarchy, path};
    if (is_guaranteed_level && !pod.quota())
      items.push_back(
          {path, quota_file_for(hierarchy.version()).name, "no limit", "its CPU limit", State::kFailed, kUnknown});
    const std::optional<CpuSet> all = pod.effective_cpus();
    for (const std::string& container : children_of(path)) {
      const std::optional<CpuSet> own = ContainerFiles(root, hierarchy, container).cpuset("cpuset.cpus");
      if (all && own && !own->includes(*all))
        items.push_back({container, "cpuset.cpus", own->str(), all->str(), State::kFailed, kUnknown});
    }
  }
}

std::optional<CpuSet> pods_cpus_in(const NodePlan& plan) {
  const WantedValue* want = !plan.cgroups.empty() && plan.cgroups.front().role == Role::kPods
                                ? plan.cgroups.front().find(Attribute::kCpus)
                                : nullptr;
  return want != nullptr ? std::optional(std::get<CpuSet>(want->value)) : std::nullopt;
}

std::vector<Release> releases_for(const PlacementState& state, const Machine& machine, const Hierarchy& hierarchy,
                                  ContainerCgroups& cgroups, const std::optional<CpuSet>& pods_will_have) {
  std::vector<Release> releases;
  for (const CgroupName& name : state.cgroups) {
    const std::optional<CpuSet> actual = cgroups.cpus(name);
    // v2 cuts a cpuset to its parent's by itself.
    const CpuSet all = !hierarchy.is_v1() ? machine.present
                       : pods_will_have   ? *pods_will_have
                                          : cgroups.cpus({parent_of(name.path), ""}).value_or(CpuSet());
    if (!actual || *actual == all) continue;
    if (actual->empty() || all.empty()) {
      const Result<void> legible = cgroups.check_legible(actual->empty() ? name : CgroupName{parent_of(name.path), ""});
      if (!legible)
        releases.push_back({{name.path, "cpuset.cpus", std::nullopt, all.str(), State::kDiffers, kWhy},
                            [error = legible.error()]() -> Result<void> { return Failure(error); }});
      continue;
    }
    releases.push_back({{name.path, "cpuset.cpus", actual->str(), all.str(), State::kDiffers, kWhy},
                        [&cgroups, name, all] { return cgroups.set_cpus(name, all); }});
  }
  for (const auto& [path, lifted] : state.lifted) {
    if (!cgroups.cpus(lifted.cgroup) || cgroups.quota(lifted.cgroup)) continue;
    releases.push_back({{path, quota_file_for(hierarchy.version()).name, "no limit", std::to_string(lifted.milli) + "m",
                         State::kDiffers, kWhy},
                        [&cgroups, quota = lifted] { return cgroups.set_quota(quota.cgroup, quota.milli); }});
  }
  return releases;
}

}  // namespace

std::vector<Difference> containers_to_release(const Root& root, const Machine& machine, const Hierarchy& hierarchy,
                                              const Settings& settings, const NodePlan& plan, Warnings& warnings) {
  const std::unique_ptr<ContainerCgroups> cgroups = make_container_cgroups(root, hierarchy);
  std::vector<Difference> items;
  for (Release& release : releases_for(what_we_placed(root, settings, warnings).value_or(PlacementState()), machine,
                                       hierarchy, *cgroups, pods_cpus_in(plan)))
    items.push_back(std::move(release.item));
  std::stable_sort(items.begin(), items.end(),
                   [](const Difference& a, const Difference& b) { return a.cgroup < b.cgroup; });
  return items;
}

std::vector<Difference> release_containers(const Machine& machine, const Hierarchy& hierarchy, const Settings& settings,
                                           Warnings& warnings) {
  const std::unique_ptr<ContainerCgroups> cgroups = make_container_cgroups(Root(), hierarchy);
  std::vector<Difference> items;
  const std::optional<PlacementState> state = what_we_placed(Root(), settings, warnings);
  if (state) {
    for (const Release& release : releases_for(*state, machine, hierarchy, *cgroups, std::nullopt))
      items.push_back(concluded(release.item, release.write()));
  } else if (hierarchy.has(Controller::kCpuset)) {
    for (const CgroupDriver driver : {CgroupDriver::kSystemd, CgroupDriver::kCgroupfs}) {
      if (const Result<CgroupName> pods = pods_cgroup(settings.cgroup_root(), driver))
        name_what_is_left(hierarchy, pods->path, true, items);
    }
  }
  if (in_sync(items) || !state) (void)remove_path(kPlacementFile);
  return items;
}

}  // namespace coreward
