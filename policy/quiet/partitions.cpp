#include "policy/quiet/partitions.h"

#include <algorithm>

#include <fmt/core.h>

#include "policy/quiet/quiet_planner.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kMember = "member";
constexpr const char* kRoot = "root";
constexpr const char* kIsolated = "isolated";

struct Partition {
  const ExclusiveCgroup* container = nullptr;
  CpuSet cpus;
  const char* type = kRoot;
};

std::string type_in(const Readings& values, const std::string& cgroup) {
  return row_of(Kind::kPartition).format(value_in(values, {Kind::kPartition, cgroup}).value_or(""));
}

class PartitionPlanner {
 public:
  PartitionPlanner(QuietPlanner& planner, bool only_on_request)
      : planner_(planner), node_(*planner.node.partitions), only_on_request_(only_on_request) {
    left_ = planner.plan.pods_cpuset().value_or(planner.machine.online) & planner.machine.online;
    CpuSet not_anothers = node_.unpartitioned.value_or(left_);
    for (const auto& [resource, now] : planner.node.values) {
      if (resource.kind == Kind::kPartition && planner.log.find(resource) != nullptr)
        not_anothers |= listed_in(resource.subject);
    }
    left_ &= not_anothers;
  }

  void consider(const ExclusiveCgroup& container) {
    // Kata and gVisor leave a container's cgroup empty, and so does a container that has ended.
    const PodMember* const member = node_.find(container.path);
    const CpuSet cpus = container.cpus & planner_.machine.online;
    if (member == nullptr || !member->has_threads || cpus.empty() || cpus.intersects(claimed_)) return;
    // StarlingX's kubelet also lists its platform pods, which are on the reserved CPUs.
    if (planner_.plan.pools.reserved.includes(cpus) || !planner_.value_of({Kind::kExclusiveCpus, container.path}))
      return;
    const char* const type = type_for(container, cpus);
    if (type == nullptr) return;
    if (const std::optional<std::string> harm = harm_of(cpus, type)) return refuse(container, *harm);
    if (shares_with_a_sibling(container, cpus)) return;
    claimed_ |= cpus;
    left_ -= cpus;
    partitions_.push_back({&container, cpus, type});
  }

  // A partition whose parent is none needs its CPUs in cpuset.cpus.exclusive at every level above it.
  void add_values() {
    std::map<std::string, CpuSet> lists;
    for (const Partition& partition : partitions_) {
      if (waits_for_another(partition)) continue;
      const ExclusiveCgroup& container = *partition.container;
      Desired* const desired = planner_.set({Kind::kPartition, container.path}, partition.type, container.label);
      if (desired == nullptr) continue;
      desired->earlier = kMember;
      for (const std::string& level : levels_of(container.path)) lists[level] |= partition.cpus;
    }
    for (const auto& [cgroup, cpus] : lists) {
      Desired* const desired = planner_.set({Kind::kExclusiveCpus, cgroup}, cpus, "for the partitions at and below it");
      if (desired == nullptr) continue;
      const bool is_container = node_.find(cgroup) != nullptr;
      const CpuSet others =
          is_container ? CpuSet()
                       : cpus_of_others(planner_.log.find(desired->resource), desired->seen.value_or("")) - cpus;
      desired->earlier = others;
      desired->value = others | cpus;
    }
  }

 private:
  CpuSet listed_in(const std::string& cgroup) const {
    return cpus_in(planner_.value_of({Kind::kExclusiveCpus, cgroup}).value_or(""));
  }
  void refuse(const ExclusiveCgroup& container, const std::string& why) {
    planner_.warn("no-partition", fmt::format("{} is no cpuset partition: {}", container.label, why));
  }

  // Null where it gets none from us.
  const char* type_for(const ExclusiveCgroup& container, const CpuSet& cpus) {
    const std::vector<TunedContainer>& tuned = planner_.node.tuning->containers;
    const auto asks = std::ranges::find(tuned, container.path, &TunedContainer::cgroup);
    if (asks != tuned.end() && !asks->left_to_crio.load_balancing.empty()) {
      left_ -= cpus;
      return nullptr;
    }
    if (asks != tuned.end() && asks->request.asks_for_isolation() && planner_.may_tune(asks->namespace_name))
      return kIsolated;
    if (only_on_request_) return nullptr;
    // The kernel gives the CPUs of isolcpus= only to an isolated partition, which changes nothing for them.
    if (planner_.machine.kernel_isolated.includes(cpus)) return kIsolated;
    const bool is_anothers = type_in(planner_.node.values, container.path).starts_with(kIsolated) &&
                             planner_.log.find({Kind::kPartition, container.path}) == nullptr;
    return is_anothers ? nullptr : kRoot;
  }

  std::optional<std::string> harm_of(const CpuSet& cpus, std::string_view type) const {
    if (const CpuSet reserved = cpus & planner_.plan.pools.reserved; !reserved.empty())
      return "the host would lose its reserved CPUs " + reserved.str();
    for (const HostDaemon& daemon : planner_.plan.daemons) {
      if (daemon.cpus.intersects(cpus)) return daemon.name() + " would lose the CPUs " + (daemon.cpus & cpus).str();
    }
    // The kernel would let the other pods run on the reserved CPUs then, and it crashes if only those of isolcpus= are
    // left.
    const CpuSet& isolated = planner_.machine.kernel_isolated;
    for (const CpuSet& left : {left_, left_ - isolated}) {
      if (left.intersects(cpus) && cpus.includes(left)) return "it would take the last CPU from the other pods";
    }
    if (type == kRoot && cpus.intersects(isolated)) return "only some of its CPUs are in the boot argument isolcpus=";
    return std::nullopt;
  }

  // Linux 6.12 makes a partition invalid if the cpuset of a sibling has one of its CPUs. A sibling that runs is about
  // to lose them.
  bool shares_with_a_sibling(const ExclusiveCgroup& container, const CpuSet& cpus) {
    for (const auto& [path, sibling] : node_.pods.at(parent_of(container.path))) {
      if (path == container.path || !sibling.cpus.intersects(cpus)) continue;
      if (!sibling.has_threads) refuse(container, "the cgroup of a container that has ended still has its CPUs");
      return true;
    }
    return false;
  }

  // Two that swap CPUs both end in this pass, and the next one makes them anew.
  bool waits_for_another(const Partition& partition) const {
    if (listed_in(partition.container->path) == partition.cpus) return false;
    return std::ranges::any_of(partitions_, [&](const Partition& other) {
      return &other != &partition && listed_in(other.container->path).intersects(partition.cpus);
    });
  }

  QuietPlanner& planner_;
  const PartitionInputs& node_;
  const bool only_on_request_;
  CpuSet left_;  // for the pods that have no partition
  CpuSet claimed_;
  std::vector<Partition> partitions_;
};

}  // namespace

const PodMember* PartitionInputs::find(const std::string& cgroup) const {
  const auto pod = pods.find(parent_of(cgroup));
  if (pod == pods.end()) return nullptr;
  const auto member = pod->second.find(cgroup);
  return member == pod->second.end() ? nullptr : &member->second;
}

const char* Guards::of(const CpuSet& cpus) const {
  if (cpus.empty()) return nullptr;
  return partitioned.includes(cpus) ? "partition" : narrowed.includes(cpus) ? "qos-cgroups" : nullptr;
}

void plan_partitions(QuietPlanner& planner, const PartitionCandidates& candidates) {
  const QuietInputs& node = planner.node;
  const auto leave_alone = [&](const Error& cause) {
    planner.leave_alone({Kind::kExclusiveCpus, Kind::kPartition}, cause);
  };
  if (!candidates.cgroups) return leave_alone(candidates.cgroups.error());
  if (!node.partitions) return leave_alone(node.partitions.error());
  if (!node.tuning && !candidates.cgroups->empty()) return leave_alone(node.tuning.error());
  for (const auto& [resource, now] : node.values) {
    if (is_for_partitions(resource.kind) && !now) return leave_alone(now.error());
  }
  // Where not all can have one, it is the newcomer that goes without.
  PartitionPlanner rules(planner, candidates.only_on_request);
  for (const bool has_one : {true, false}) {
    for (const ExclusiveCgroup& container : *candidates.cgroups) {
      if ((planner.log.find({Kind::kPartition, container.path}) != nullptr) == has_one) rules.consider(container);
    }
  }
  rules.add_values();
}

UndoLog recognise_partitions(const Readings& values, bool with_isolated) {
  const auto listed_in = [&](const std::string& cgroup) {
    return cpus_in(value_in(values, {Kind::kExclusiveCpus, cgroup}).value_or(""));
  };
  UndoLog log;
  for (const auto& [resource, now] : values) {
    const std::string type = resource.kind == Kind::kPartition ? type_in(values, resource.subject) : "";
    if (!type.starts_with(kRoot) && !(with_isolated && type.starts_with(kIsolated))) continue;
    log.entries[resource] = {.earlier = kMember, .written = {type}};
    for (const std::string& level : levels_of(resource.subject)) {
      const UndoEntry whole{.earlier = listed_in(level), .written = {listed_in(level)}};
      UndoEntry& entry = log.entries.try_emplace({Kind::kExclusiveCpus, level}, whole).first->second;
      entry.earlier = cpus_in(entry.earlier.value_or("")) - listed_in(resource.subject);
    }
  }
  return log;
}

}  // namespace coreward
