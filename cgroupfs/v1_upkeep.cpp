#include "cgroupfs/v1_upkeep.h"

#include <map>

#include "cgroupfs/host_tasks.h"
#include "cgroupfs/v1_cpusets.h"

namespace coreward {

std::vector<Difference> return_cpus(Kernel& kernel, const NodePlan& plan, const CpuSet& online,
                                    const CpuSet& returned) {
  std::vector<Difference> items;
  if (!kernel.hierarchy().is_v1() || returned.empty()) return items;
  for (const CgroupPlan& cgroup : plan.cgroups) {
    if (!cgroup.is_planned()) continue;
    for (const std::string& level : levels_of(cgroup.name.path)) {
      const CgroupPlan* planned = plan.find(level);
      if (planned != nullptr && planned->find(Attribute::kCpus) != nullptr) break;
      const Result<std::optional<CpuSet>> was = refill_v1_cpuset(kernel, level, online, returned);
      if (was && !*was) continue;
      const Difference difference{.cgroup = level,
                                  .file = "cpuset.cpus",
                                  .actual = was ? std::optional((*was)->str()) : std::nullopt,
                                  .wanted = online.str()};
      items.push_back(was ? concluded(difference, {}) : failed(difference, was.error().message));
    }
  }
  return items;
}

// Sweeps until a pass finds none, because a thread may fork before we reach it.
std::vector<Difference> pin_tasks(Kernel& kernel, const std::vector<CgroupPlan>& cgroups) {
  constexpr int kSweeps = 10;
  std::map<std::string, std::pair<std::size_t, Result<void>>> moves;
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    const StrayTasks strays = find_stray_tasks(kernel.root(), kernel.hierarchy(), cgroups);
    if (strays.empty()) break;
    for (const auto& [cgroup, tasks] : strays) {
      auto& [count, outcome] = moves[cgroup];
      if (outcome) count += tasks.size();
      outcome = move_tasks(kernel, tasks, cgroup);
    }
  }
  std::vector<Difference> items;
  items.reserve(moves.size());
  for (const auto& [cgroup, move] : moves)
    items.push_back(concluded(stray_tasks_item(cgroup, move.first), move.second));
  return items;
}

}  // namespace coreward
