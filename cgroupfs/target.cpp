#include "cgroupfs/target.h"

#include <algorithm>

namespace coreward {
namespace {

AttributeValue earlier_value(const AttributeFile& file, const RecordedCgroup& cgroup, const Machine& machine,
                             CgroupVersion version) {
  const std::optional<std::string>& earlier = cgroup.limits.at(file.limit).earlier;
  if (!file.is_set()) return earlier ? *file.parse(*earlier) : AttributeValue(file.initial);

  // The kernel refuses to clear a cpuset in use, so it gets everything instead. v1 refuses an offline CPU too.
  const CpuSet& all = file.limit == Attribute::kMems  ? machine.memory_nodes
                      : version == CgroupVersion::kV1 ? machine.online
                                                      : machine.present;
  if (!earlier || cgroup.role == Role::kPods) return all;
  const CpuSet usable = std::get<CpuSet>(*file.parse(*earlier)) & all;
  return usable.empty() ? all : usable;
}

}  // namespace

const Goal* Target::find(Attribute limit) const {
  for (const Goal& goal : goals) {
    if (goal.file->limit == limit) return &goal;
  }
  return nullptr;
}

bool Target::pins_host() const {
  const Goal* cpus = find(Attribute::kCpus);
  return role != Role::kPods && cpus != nullptr && !cpus->restoring && !cpus->pending;
}

std::vector<Target> targets_of(const NodePlan& plan, const Record& record, const Machine& machine,
                               CgroupVersion version) {
  std::vector<Target> targets;
  for (const CgroupPlan& cgroup : plan.cgroups) {
    Target target{cgroup.role,          cgroup.name, cgroup.kubelet_needs || !cgroup.wants.empty(),
                  cgroup.kubelet_needs, false,       {}};
    for (const WantedValue& want : cgroup.wants) {
      const AttributeFile& file = file_for(version, want.attribute);
      target.goals.push_back({&file, file.in_kernel_units(want.value, machine.page_bytes), want.pending, false,
                              cgroup.kubelet_writes.contains(want.attribute)});
      if (want.next) target.goals.back().next = file.in_kernel_units(*want.next, machine.page_bytes);
    }
    targets.push_back(std::move(target));
  }

  for (const auto& entry : record) {
    const std::string& path = entry.first;
    const RecordedCgroup& recorded = entry.second;
    const CgroupPlan* planned = plan.find(path);
    if (planned == nullptr && !plan.complete) continue;
    if (planned == nullptr) targets.push_back({recorded.role, {path, recorded.unit}, false, false, false, {}});
    Target& target =
        *std::find_if(targets.begin(), targets.end(), [&](const Target& t) { return t.name.path == path; });
    target.ours = recorded.created;
    for (const auto& [limit, unused] : recorded.limits) {
      if (!plan.complete || target.find(limit) != nullptr ||
          (planned != nullptr && planned->kubelet_writes.contains(limit)))
        continue;
      const AttributeFile& file = file_for(version, limit);
      target.goals.push_back({&file, earlier_value(file, recorded, machine, version), false, true, false});
    }
  }
  return targets;
}

NodePlan plan_to_revert(const NodePlan& current, const Record& record) {
  NodePlan plan;
  for (const auto& [path, recorded] : record) {
    CgroupPlan cgroup{recorded.role, {path, recorded.unit}, {}, false, {}};
    if (const CgroupPlan* planned = current.find(path)) cgroup.kubelet_writes = planned->kubelet_writes;
    for (const auto& [limit, details] : recorded.limits) {
      if (details.kubelet_writes) cgroup.kubelet_writes.insert(limit);
    }
    plan.cgroups.push_back(std::move(cgroup));
  }
  return plan;
}

}  // namespace coreward
