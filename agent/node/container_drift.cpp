#include "agent/node/container_drift.h"

#include <map>

#include <fmt/core.h>

#include "cgroupfs/container_files.h"

namespace coreward {

std::vector<Difference> drifted_containers(const Root& root, const Hierarchy& hierarchy, const PlacementState& state) {
  std::vector<Difference> items;
  // An inactive service's assignments may be out of date, and `status` says that it is inactive.
  if (!state.inactive.empty()) return items;
  std::map<std::string, std::string> paths;
  for (const CgroupName& cgroup : state.cgroups) {
    if (cgroup.path.find("/crio-conmon-") == std::string::npos) paths[container_id_in(cgroup.path)] = cgroup.path;
  }
  for (const auto& [uid, pod] : state.pods) {
    for (const auto& [id, container] : pod.running) {
      const auto path = paths.find(id);
      if (path == paths.end()) continue;
      const std::optional<CpuSet> actual = ContainerFiles(root, hierarchy, path->second).cpuset("cpuset.cpus");
      const CpuSet& wanted = state.cpus_of(pod, container);
      if (!actual || wanted.empty() || *actual == wanted) continue;
      items.push_back({.cgroup = path->second,
                       .file = "cpuset.cpus",
                       .actual = actual->str(),
                       .wanted = wanted.str(),
                       .state = State::kDiffers,
                       .note = printable(fmt::format("{}/{}/{}; the service checks containers once a minute",
                                                     pod.facts.namespace_name, pod.facts.name, container.facts.name))});
    }
  }
  return items;
}

}  // namespace coreward
