#include "policy/plan/undo.h"

#include <algorithm>

namespace coreward {
namespace {

// The kernel refuses to clear a cpuset that is in use, so it gets all that it may have instead.
CpuSet widest_set(const NodePlan& plan, Role role, Attribute attribute, const Machine& machine) {
  if (attribute == Attribute::kMems) return machine.memory_nodes;
  if (plan.version == CgroupVersion::kV2) return machine.present;
  // v1 refuses an offline CPU, and one that the parent lacks.
  const CgroupPlan* pods = is_workload(role) && plan.pods_cgroup ? plan.find(plan.pods_cgroup->path) : nullptr;
  const WantedValue* cpus = pods != nullptr ? pods->find(Attribute::kCpus) : nullptr;
  return cpus != nullptr ? std::get<CpuSet>(cpus->value) : machine.online;
}

AttributeValue earlier_value(const NodePlan& plan, const CgroupPlan& cgroup, const AttributeFile& file,
                             const std::optional<std::string>& earlier, const Machine& machine) {
  // A resize gives a container a new quota, and may be the very reason why it has no CPUs of its own any more.
  if (file.attribute == Attribute::kCpuQuota && cgroup.role == Role::kContainer && cgroup.kubelet_quota)
    return static_cast<std::uint64_t>(*cgroup.kubelet_quota);
  if (!file.holds_cpu_list()) return earlier ? *file.parse(*earlier) : AttributeValue(file.initial);
  CpuSet all = widest_set(plan, cgroup.role, file.attribute, machine);
  if (!earlier || cgroup.role == Role::kPods) return all;
  const CpuSet usable = std::get<CpuSet>(*file.parse(*earlier)) & all;
  return usable.empty() ? all : usable;
}

bool is_wanted_below(const NodePlan& plan, const std::string& path, Attribute attribute) {
  return std::ranges::any_of(plan.cgroups, [&](const CgroupPlan& cgroup) {
    return is_within(cgroup.name.path, path) && cgroup.find(attribute) != nullptr;
  });
}

}  // namespace

const RecordedValue* Record::find(const std::string& path, Attribute attribute) const {
  const auto cgroup = cgroups.find(path);
  if (cgroup == cgroups.end() || !cgroup->second.values.contains(attribute)) return nullptr;
  return &cgroup->second.values.at(attribute);
}

RecordedCgroup& Record::enter(const CgroupPlan& cgroup) {
  RecordedCgroup& recorded = cgroups[cgroup.name.path];
  recorded.role = cgroup.role;
  recorded.unit = cgroup.name.unit;
  recorded.kubelet_needs = cgroup.kubelet_needs;
  if (!cgroup.workload.empty()) recorded.workload = cgroup.workload;
  return recorded;
}

std::optional<std::string> earlier_to_record(const CgroupPlan& cgroup, const WantedValue& want,
                                             const std::optional<std::string>& actual, const RecordedValue* recorded,
                                             const Machine& machine) {
  const std::optional<AttributeValue> value = actual.value_or("").empty() ? std::nullopt : want.file->parse(*actual);
  if (want.attribute == Attribute::kCpuQuota) {
    // The kubelet sets a new quota at every resize, so the latest counts, and not the first.
    if (value && *value != AttributeValue(kUnlimited)) return actual;
    if (cgroup.kubelet_quota && (recorded == nullptr || cgroup.role == Role::kContainer))
      return want.file->format(static_cast<std::uint64_t>(*cgroup.kubelet_quota));
  }
  if (recorded != nullptr) return recorded->earlier;
  // A container has our cpuset from its first moment, since the runtime sets it.
  const bool confined_nothing = want.attribute == Attribute::kCpus && value == AttributeValue(machine.online);
  return value && !confined_nothing && !is_workload(cgroup.role) ? actual : std::nullopt;
}

std::vector<CgroupPlan> with_undo(const NodePlan& plan, const Record& record, const Machine& machine) {
  std::vector<CgroupPlan> cgroups = plan.cgroups;
  std::map<std::string_view, std::size_t> positions;
  for (const CgroupPlan& cgroup : plan.cgroups) positions.emplace(cgroup.name.path, positions.size());

  for (const auto& [path, recorded] : record.cgroups) {
    const auto position = positions.find(path);
    const bool is_listed = position != positions.end();
    const bool of_workload = is_workload(recorded.role);
    const bool restores = of_workload ? is_listed || plan.ends_placement() : plan.restores_unlisted;
    if (!is_listed && !restores && !(of_workload && plan.lists_containers)) continue;
    if (!is_listed)
      cgroups.push_back({.role = recorded.role, .name = {path, recorded.unit}, .is_left_alone = !restores});
    CgroupPlan& cgroup = is_listed ? cgroups[position->second] : cgroups.back();
    cgroup.is_ours = recorded.created;
    cgroup.is_superseded = !is_listed && recorded.role == Role::kPods && recorded.created && plan.pods_cgroup;
    // The static policy has set the containers' cgroups since, so they only leave the record.
    if (!restores || (of_workload && plan.has_static_policy)) continue;
    for (const auto& [attribute, value] : recorded.values) {
      if (cgroup.find(attribute) != nullptr || cgroup.kubelet_writes.contains(attribute)) continue;
      if (value.was_widened && is_wanted_below(plan, path, attribute)) continue;
      const AttributeFile& file = file_for(plan.version, attribute);
      cgroup.wants.push_back(wanted_in(file, earlier_value(plan, cgroup, file, value.earlier, machine),
                                       of_workload && !is_listed ? "placement is off" : "no longer planned"));
      cgroup.wants.back().restoring = true;
      // Its files have been given AllowedCPUs= since we confined it, and that is what it would have without us.
      const auto daemon = std::ranges::find(plan.daemons, path, &HostDaemon::cgroup);
      if (attribute == Attribute::kCpus && daemon != plan.daemons.end() && daemon->has_cpuset)
        cgroup.wants.back().value = daemon->cpus;
    }
  }
  return cgroups;
}

NodePlan plan_to_revert(const NodePlan& current, const Record& record) {
  NodePlan plan;
  plan.version = current.version;
  plan.has_static_policy = current.has_static_policy;
  for (const auto& [path, recorded] : record.cgroups) {
    if (is_workload(recorded.role)) continue;
    CgroupPlan cgroup{.role = recorded.role, .name = {path, recorded.unit}};
    if (const CgroupPlan* planned = current.find(path)) cgroup.kubelet_writes = planned->kubelet_writes;
    for (const auto& [attribute, value] : recorded.values) {
      if (value.kubelet_writes) cgroup.kubelet_writes.insert(attribute);
    }
    plan.cgroups.push_back(std::move(cgroup));
  }
  return plan;
}

}  // namespace coreward
