#include "agent/diagnose/facts/stray_containers.h"

#include <algorithm>
#include <set>

#include "agent/diagnose/facts/facts.h"
#include "cgroupfs/container_files.h"

namespace coreward {
namespace {

constexpr std::size_t kContainerIdLength = 64;

// The topmost level of the path that is named after a container or a pod. What lies below a container is its own, even
// if that is a whole cluster.
std::optional<std::string> level_of_workload(const std::string& path) {
  for (const std::string& level : levels_of(path)) {
    const std::string name = file_name_of(level);
    // CRI-O's monitors belong in system.slice, and Kata keeps its own overhead apart on purpose.
    if (name.starts_with("crio-conmon-") || name.starts_with("kata_")) return std::nullopt;
    if (has_part(name, ".slice:") || container_id_in(level).size() == kContainerIdLength ||
        (name.starts_with("kubepods-") && pod_uid_in(name)))
      return level;
  }
  return std::nullopt;
}

// A cgroup may outlive its container.
bool may_have_processes(const Node& node, const std::string& cgroup) {
  return std::ranges::any_of(node.hierarchy.folders(cgroup), [&](const std::string& folder) {
    if (!node.root.exists(folder)) return false;
    const auto is_in_use = [&](const std::string& one) { return node.root.attribute(one + "/cgroup.procs") != ""; };
    return is_in_use(folder) || std::ranges::any_of(node.root.subdirectories(folder), [&](const std::string& child) {
             return is_in_use(folder + "/" + child);
           });
  });
}

std::set<std::string> workloads_outside(const Facts& facts) {
  std::set<std::string> found;
  const auto consider = [&](const std::string& path) {
    // The check duplicate-pods-cgroup reports the other driver's tree.
    if (is_within(path, facts.pods_cgroup.path) ||
        (facts.second_pods_cgroup && is_within(path, facts.second_pods_cgroup->path)))
      return;
    if (std::optional<std::string> level = level_of_workload(path)) found.insert(*std::move(level));
  };
  if (facts.load) {
    for (const auto& [path, load] : facts.load->host) consider(path);
    std::ranges::for_each(facts.load->named_like_pods, consider);
  }
  if (facts.tasks) {
    for (const Task& task : *facts.tasks) consider(task.cgroups.path);
  }
  return found;
}

}  // namespace

std::vector<StrayContainer> find_stray_containers(const Facts& facts) {
  std::vector<StrayContainer> strays;
  const std::set<std::string> candidates = workloads_outside(facts);
  if (candidates.empty()) return strays;
  const Node& node = facts.node;
  // Without cgroupsPerQOS there is no pods cgroup, and an unknown kubelet may have it elsewhere.
  const bool belong_inside = facts.layout && facts.layout->named.front().exists && facts.kubelet_is_known &&
                             node.config.settings.kubelet.value_or(KubeletSettings()).cgroups_per_qos.value;
  const LoggedNames names = read_logged_names(node.root);
  for (const std::string& path : candidates) {
    const std::string name = file_name_of(path);
    StrayContainer stray{.cgroup = path, .pod = {}, .has_unexpanded_name = has_part(name, ".slice:")};
    stray.pod.uid = pod_uid_in(split(name, ':').front()).value_or("");
    if (const auto container = names.containers.find(container_id_in(path)); container != names.containers.end()) {
      stray.pod.namespace_name = container->second.namespace_name;
      stray.pod.name = container->second.pod;
    } else if (const auto pod = names.pods.find(stray.pod.uid); pod != names.pods.end()) {
      std::tie(stray.pod.namespace_name, stray.pod.name) = pod->second;
    }
    // Docker's and Podman's containers have no log of the kubelet's.
    const bool is_kubelets =
        stray.has_unexpanded_name ? !stray.pod.uid.empty() : belong_inside && !stray.pod.name.empty();
    if (is_kubelets && may_have_processes(node, path)) strays.push_back(std::move(stray));
  }
  return strays;
}

}  // namespace coreward
