#include "agent/service/watched_paths.h"

#include <fmt/core.h>

#include "agent/inputs/node/neighbours.h"
#include "cgroupfs/irqbalance.h"

namespace coreward {

std::set<std::string> cgroup_paths(const Node& node, const Plan& plan) {
  const Hierarchy& hierarchy = node.hierarchy;
  std::set<std::string> paths;
  const auto add_folders = [&](const std::string& cgroup) {
    for (std::string& folder : hierarchy.folders(cgroup)) paths.insert(std::move(folder));
  };
  for (const Cgroup& cgroup : plan.cgroups) {
    add_folders(cgroup.name.path);
    for (const Desired* desired : plan.values_of(cgroup.name.path)) {
      if (hierarchy.has(plan.row(*desired).controller)) paths.insert(hierarchy.path(desired->kind(), cgroup.name.path));
    }
    if (hierarchy.is_v1()) continue;
    // A controller's files come and go with no event of their own.
    for (const std::string& level : levels_of(cgroup.name.path))
      paths.insert(hierarchy.folder(Controller::kCpu, parent_of(level)) + "/cgroup.subtree_control");
  }
  for (const std::string& slice : plan.open_slices) {
    if (hierarchy.is_v1() && !hierarchy.has(Controller::kSystemd)) break;
    // The empty name stands for any. On v1 a unit has to be looked at again once its first process is in it.
    const std::string folder = hierarchy.folder(Controller::kSystemd, slice);
    paths.insert(folder + "/");
    for (const std::string& unit : hierarchy.is_v1() ? node.root.subdirectories(folder) : std::vector<std::string>())
      paths.insert(fmt::format("{}/{}/cgroup.procs", folder, unit));
  }
  // A kubelet may turn out to use the other driver.
  for (const CgroupName& pods : possible_pods_cgroups(node.config.settings.cgroup_root()))
    add_folders(burstable_path(pods));
  return paths;
}

std::set<std::string> lifted_quota_paths(const Hierarchy& hierarchy, const Plan& plan) {
  std::set<std::string_view> pods;
  for (const Cgroup& cgroup : plan.other_cgroups) {
    if (cgroup.role == Role::kPod && hierarchy.has(Controller::kCpu)) pods.insert(cgroup.name.path);
  }
  std::set<std::string> paths;
  for (const Desired& desired : plan.desired) {
    if (desired.kind() == Kind::kCpuQuota && !desired.restoring && pods.contains(desired.resource.subject))
      paths.insert(hierarchy.path(desired.kind(), desired.resource.subject));
  }
  return paths;
}

std::set<std::string> partition_paths(const Hierarchy& hierarchy, const Inputs& inputs) {
  std::set<std::string> paths;
  if (!inputs.quiet || !inputs.quiet->partitions) return paths;
  for (const auto& [resource, now] : inputs.quiet->values) {
    if (is_for_partitions(resource.kind)) paths.insert(resource.path());
  }
  for (const auto& [pod, members] : inputs.quiet->partitions->pods) {
    // Under the static policy nothing else tells of a new container.
    paths.insert(hierarchy.folder(Controller::kCpuset, pod) + "/");
    for (const auto& [cgroup, member] : members) {
      paths.insert(hierarchy.path(Kind::kCpus, cgroup));
      paths.insert(hierarchy.folder(Controller::kCpuset, cgroup) + "/cgroup.events");
    }
  }
  return paths;
}

std::set<std::string> quiet_paths(const Node& node) {
  return {node.config.cpu_state_file(), kIrqbalanceFolder, kTunedProfileFile, kTunedPidFile};
}

}  // namespace coreward
