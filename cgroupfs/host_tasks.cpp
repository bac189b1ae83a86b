#include "cgroupfs/host_tasks.h"

#include <algorithm>
#include <cerrno>
#include <set>

#include <fmt/core.h>

#include "topology/base/text.h"
#include "topology/process.h"

namespace coreward {
namespace {

std::vector<int> tasks_in(const Root& root, const std::string& folder) {
  std::vector<int> tasks;
  const std::string list = root.attribute(folder + "/tasks").value_or("");
  for (const std::string_view word : words(list)) tasks.push_back(parse_integer<int>(word).value_or(0));
  // To the kernel, 0 means whoever writes it.
  std::erase(tasks, 0);
  return tasks;
}

std::vector<int> members_of(const Root& root, const Hierarchy& hierarchy, const CgroupName& name) {
  const bool is_tracked = !name.unit.empty() && hierarchy.has(Controller::kSystemd);
  std::vector<std::string> folders =
      is_tracked ? std::vector{hierarchy.folder(Controller::kSystemd, name.path)} : hierarchy.folders(name.path);
  // Those in its cpuset are pinned already.
  std::erase(folders, hierarchy.folder(Controller::kCpuset, name.path));
  std::vector<int> members;
  for (const std::string& folder : folders) std::ranges::copy(tasks_below(root, folder), std::back_inserter(members));
  return members;
}

std::set<int> unconfined_tasks(const Root& root, const Hierarchy& hierarchy, const std::vector<CgroupPlan>& cgroups) {
  std::vector<int> tasks = tasks_in(root, hierarchy.folder(Controller::kCpuset, ""));
  std::set<std::string> spared;
  for (const CgroupPlan& cgroup : cgroups) {
    spared.insert(cgroup.spared.begin(), cgroup.spared.end());
    if (cgroup.is_beside_daemon)
      std::ranges::copy(tasks_in(root, hierarchy.folder(Controller::kCpuset, cgroup.name.path)),
                        std::back_inserter(tasks));
  }
  std::set<int> unconfined(tasks.begin(), tasks.end());
  for (const std::string& daemon : hierarchy.has(Controller::kSystemd) ? spared : std::set<std::string>()) {
    for (const int task : tasks_below(root, hierarchy.folder(Controller::kSystemd, daemon))) unconfined.erase(task);
  }
  return unconfined;
}

}  // namespace

std::vector<int> tasks_below(const Root& root, const std::string& folder) {
  std::vector<int> tasks = tasks_in(root, folder);
  for (const std::string& child : root.subdirectories(folder))
    std::ranges::copy(tasks_below(root, fmt::format("{}/{}", folder, child)), std::back_inserter(tasks));
  return tasks;
}

StrayTasks find_stray_tasks(const Root& root, const Hierarchy& hierarchy, const std::vector<CgroupPlan>& cgroups) {
  std::vector<CgroupName> pinned;
  for (const CgroupPlan& cgroup : cgroups) {
    if (cgroup.pins_host()) pinned.push_back(cgroup.name);
  }
  if (pinned.empty() || !hierarchy.is_v1() || !hierarchy.has(Controller::kCpuset)) return {};
  // A cgroup claims its threads before its parent does.
  const auto rank = [](const CgroupName& name) { return std::pair(name.unit == "init.scope", name.path); };
  std::sort(pinned.begin(), pinned.end(), [&](const CgroupName& a, const CgroupName& b) { return rank(a) > rank(b); });

  std::optional<std::set<int>> unpinned;
  StrayTasks strays;
  for (const CgroupName& name : pinned) {
    std::vector<int> claimed;
    const std::vector<int> members = members_of(root, hierarchy, name);
    const std::vector<int> pinned_already = name.unit == "init.scope"
                                                ? tasks_in(root, hierarchy.folder(Controller::kCpuset, name.path))
                                                : std::vector<int>();
    for (const int task : members) {
      if (!unpinned) unpinned = unconfined_tasks(root, hierarchy, cgroups);
      if (unpinned->erase(task) == 0 || is_among(pinned_already, task)) continue;
      // One that cannot be read may well be there.
      const std::optional<Process> process = find_process(root, task).value_or(Process());
      if (process && !process->is_kernel_thread && !process->has_exited) claimed.push_back(task);
    }
    if (!claimed.empty()) strays.emplace_back(name.path, std::move(claimed));
  }
  return strays;
}

Result<void> move_tasks(Kernel& kernel, const std::vector<int>& tasks, const std::string& cgroup) {
  const std::string file = kernel.hierarchy().folder(Controller::kCpuset, cgroup) + "/tasks";
  Result<void> outcome;
  for (const int task : tasks) {
    // One thread that the kernel will not move, a deadline task say, must not keep the others back.
    const Result<void> moved = kernel.write_attribute(file, std::to_string(task));
    if (!moved && moved.error().error_number != ESRCH && outcome) outcome = moved;
  }
  return outcome;
}

Result<void> release_tasks(Kernel& kernel, const std::string& cgroup) {
  // Threads fork while we move them. The few that outrun us keep every CPU all the same.
  constexpr int kPasses = 5;
  for (int pass = 0; pass < kPasses; ++pass) {
    TRY(move_tasks(kernel, tasks_in(kernel.root(), kernel.hierarchy().folder(Controller::kCpuset, cgroup)), ""));
  }
  return {};
}

// Sweeps until a pass finds none, because a thread may fork before we reach it.
std::vector<Difference> pin_tasks(Kernel& kernel, const std::vector<CgroupPlan>& cgroups,
                                  const std::function<void()>& before_moving) {
  constexpr int kSweeps = 10;
  std::map<std::string, std::pair<std::size_t, Result<void>>> moves;
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    const StrayTasks strays = find_stray_tasks(kernel.root(), kernel.hierarchy(), cgroups);
    if (strays.empty()) break;
    before_moving();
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
