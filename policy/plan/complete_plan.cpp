#include "policy/plan/complete_plan.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <unordered_map>

namespace coreward {
namespace {

void add_structure(Plan& plan, const Cgroup& cgroup) {
  const std::string& path = cgroup.name.path;
  if (!cgroup.kubelet_needs && plan.values_of(path).empty()) return;
  plan.desired.push_back({{Kind::kCgroup, path}, kPresent});
  plan.desired.push_back({{Kind::kControllers, path}, names_of(needed_controllers(plan, cgroup, cgroup.is_ours))});
  // On v1 nobody puts the host's processes into the cpuset hierarchy, so a cpuset confines nothing until we do.
  const Desired* const cpus = plan.find(Kind::kCpus, path);
  if (plan.version == CgroupVersion::kV1 && cgroup.is_of_host() && cpus != nullptr && cpus->is_due_now())
    plan.desired.push_back({{Kind::kTasks, path}, kAllPinned});
}

// Partitions end first, so that a replacement can have the CPUs of its predecessor in the same pass. The lists of
// exclusive CPUs are written from the container upwards, since a partition is invalid while a list above lacks its
// CPUs.
std::pair<long, long> place_among_quiet(const Desired& desired) {
  const auto rank = static_cast<long>(desired.kind());
  if (!is_for_partitions(desired.kind())) return {rank, 0};
  return {desired.restoring ? -1 - rank : rank, -std::ranges::count(desired.resource.subject, '/')};
}

void put_in_order(Plan& plan) {
  std::unordered_map<std::string_view, std::size_t> positions;
  for (const auto* cgroups : {&plan.cgroups, &plan.other_cgroups}) {
    for (const Cgroup& cgroup : *cgroups) positions.emplace(cgroup.name.path, positions.size());
  }
  // The keys are sorted, and not the values, which are large and may be tens of thousands.
  std::vector<std::tuple<std::size_t, std::pair<long, long>, std::size_t>> keys;
  keys.reserve(plan.desired.size());
  for (const Desired& desired : plan.desired) {
    if (is_for_quiet_cpus(desired.kind())) {
      keys.emplace_back(positions.size(), place_among_quiet(desired), keys.size());
    } else {
      keys.emplace_back(positions.at(desired.resource.subject), std::pair(static_cast<long>(desired.kind()), 0),
                        keys.size());
    }
  }
  std::ranges::sort(keys);
  std::vector<Desired> ordered;
  ordered.reserve(keys.size());
  for (const auto& key : keys) ordered.push_back(std::move(plan.desired[std::get<2>(key)]));
  plan.desired = std::move(ordered);
}

}  // namespace

Controllers needed_controllers(const Plan& plan, const Cgroup& cgroup, bool is_ours) {
  // What we create is fit for the kubelet to enforce later. An existing slice gets no more than it needs, because
  // the cpu controller changes how its processes are scheduled.
  if (cgroup.kubelet_needs || (is_ours && cgroup.role < Role::kPinned)) return plan.controllers;
  Controllers needed;
  for (const Desired* desired : plan.values_of(cgroup.name.path)) {
    const Controller controller = plan.row(*desired).controller;
    if (desired->is_due_now() && plan.controllers.contains(controller)) needed.insert(controller);
  }
  return needed;
}

void complete_plan(Plan& plan, const UndoLog& log, const Readings& readings, const Machine& machine) {
  plan.online = machine.online;
  add_undo(plan, log, readings, machine);
  for (const Cgroup& cgroup : plan.cgroups) add_structure(plan, cgroup);
  put_in_order(plan);
}

}  // namespace coreward
