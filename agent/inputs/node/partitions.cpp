#include "agent/inputs/node/partitions.h"

#include <algorithm>

#include "agent/inputs/kubelet/runtime_driver.h"
#include "cgroupfs/container_files.h"
#include "cgroupfs/observe.h"

namespace coreward {
namespace {

Result<PodMember> read_member(const Node& node, const std::string& cgroup) {
  Result<void> read_status;
  const ContainerFiles files(node.root, node.hierarchy, cgroup, &read_status);
  CpuSet cpus = files.cpuset(row_of(Kind::kCpus).file).value_or(CpuSet());
  TRY(read_status);
  const std::optional<std::size_t> threads = count_threads(node.root, node.hierarchy, cgroup);
  if (!threads) return system_failure("cannot read the threads of " + printable(cgroup));
  return PodMember{std::move(cpus), *threads > 0};
}

}  // namespace

PartitionSupport read_partition_support(const Node& node, const std::set<std::string>& pods_trees) {
  const auto has_files = [&](const std::string& pods) {
    return node.root.exists(Resource{Kind::kExclusiveCpus, pods}.path());
  };
  if (node.hierarchy.is_v1() || std::ranges::none_of(pods_trees, has_files)) return {};
  PartitionSupport support{.has_files = true, .kernel = read_kernel_version(node.root)};
  if (node.config.may_use_crio) {
    ConfigFiles files(node.root);
    support.crio_file = crio_file_that_allows(files, kCrioPartitionAnnotation);
  }
  return support;
}

std::vector<CgroupName> find_qos_cgroups(const Node& node, const Inputs& inputs) {
  std::vector<CgroupName> found;
  for (const CgroupName& pods : possible_pods_cgroups(inputs)) {
    if (!inputs.pods_trees.contains(pods.path) || !node.hierarchy.has(Controller::kCpuset)) continue;
    const std::array both = qos_cgroups(pods);
    const auto exists = [&](const CgroupName& qos) {
      return node.root.exists(node.hierarchy.path(Kind::kCpus, qos.path));
    };
    if (std::ranges::all_of(both, exists)) found.insert(found.end(), both.begin(), both.end());
  }
  return found;
}

std::set<std::string> pods_with_partitions(const Inputs& inputs) {
  std::set<std::string> pods;
  if (inputs.undo) {
    for (auto entry = inputs.undo->entries.lower_bound({Kind::kPartition});
         entry != inputs.undo->entries.end() && entry->first.kind == Kind::kPartition; ++entry)
      pods.insert(parent_of(entry->first.subject));
  }
  if (!inputs.partitions.has_files) return pods;
  if (const Placement* const placed = inputs.placed()) {
    for (const ExclusiveCgroup& container : placed->exclusive_cgroups()) pods.insert(parent_of(container.path));
  }
  // Without the undo log any of them may have one. Before our first pass there is no log to lose.
  const bool lost_log = !inputs.undo || (!inputs.undo->covers_containers && inputs.last);
  if (!inputs.checkpoint || !*inputs.checkpoint || (!inputs.settings.own.quiet.is_enabled() && !lost_log)) return pods;
  for (const CgroupName& tree : possible_pods_cgroups(inputs)) {
    if (!inputs.pods_trees.contains(tree.path)) continue;
    for (const auto& [owner, cpus] : (*inputs.checkpoint)->owners.containers)
      pods.insert(guaranteed_pod_path(tree, owner.first));
  }
  return pods;
}

Result<PartitionInputs> read_partition_inputs(const Node& node, const std::set<std::string>& pods, Readings& values) {
  PartitionInputs partitions;
  const auto read = [&](const Resource& resource) {
    if (!values.contains(resource)) values.emplace(resource, read_value(node.root, resource));
  };
  for (const std::string& pod : pods) {
    std::map<std::string, PodMember>& members = partitions.pods[pod];
    for (const std::string& level : levels_of(pod)) read({Kind::kExclusiveCpus, level});
    for (const std::string& name : TRY(child_folders(node.root, node.hierarchy.folder(Controller::kCpuset, pod)))) {
      const std::string cgroup = path_from(pod, name);
      members[cgroup] = TRY(read_member(node, cgroup));
      for (const Kind kind : {Kind::kExclusiveCpus, Kind::kPartition}) read({kind, cgroup});
    }
  }
  if (!pods.empty()) partitions.unpartitioned = CgroupFiles{node.root, node.hierarchy, ""}.effective_cpus();
  return partitions;
}

Guards read_guards(const Node& node, const Plan& plan) {
  if (!plan.pods_cgroup) return {};
  const auto closed_to = [&](const CgroupName& cgroup) {
    const std::optional<CpuSet> open = CgroupFiles{node.root, node.hierarchy, cgroup.path}.effective_cpus();
    return open ? node.machine.online - *open : CpuSet();
  };
  const auto [burstable, best_effort] = qos_cgroups(*plan.pods_cgroup);
  const std::optional<CpuSet> taken = read_partitioned_cpus(node.root, node.hierarchy, plan.pods_cgroup->path);
  return {.partitioned = taken.value_or(CpuSet()) & node.machine.online,
          .narrowed = closed_to(burstable) & closed_to(best_effort)};
}

}  // namespace coreward
