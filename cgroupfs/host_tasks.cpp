#include "cgroupfs/host_tasks.h"

#include <algorithm>
#include <cerrno>
#include <set>

#include <fmt/core.h>

#include "cgroupfs/writer.h"
#include "topology/base/text.h"
#include "topology/process.h"

namespace coreward {
namespace {

Result<std::vector<int>> tasks_in_cpuset(const Root& root, const Hierarchy& hierarchy, const std::string& cgroup) {
  return read_ids(root, hierarchy.folder(Controller::kCpuset, cgroup), "tasks", Reach::kFolder);
}

Result<std::vector<int>> members_of(const Root& root, const Hierarchy& hierarchy, const CgroupName& name) {
  const bool is_tracked = !name.unit.empty() && hierarchy.has(Controller::kSystemd);
  std::vector<std::string> folders =
      is_tracked ? std::vector{hierarchy.folder(Controller::kSystemd, name.path)} : hierarchy.folders(name.path);
  // Those in its cpuset are pinned already.
  std::erase(folders, hierarchy.folder(Controller::kCpuset, name.path));
  std::vector<int> members;
  for (const std::string& folder : folders)
    std::ranges::copy(TRY(read_ids(root, folder, "tasks", Reach::kSubtree)), std::back_inserter(members));
  return members;
}

Result<std::set<int>> unconfined_tasks(const Root& root, const Hierarchy& hierarchy, const Plan& plan) {
  std::vector<int> tasks = TRY(tasks_in_cpuset(root, hierarchy, ""));
  for (const Cgroup& cgroup : plan.cgroups) {
    if (cgroup.is_beside_daemon)
      std::ranges::copy(TRY(tasks_in_cpuset(root, hierarchy, cgroup.name.path)), std::back_inserter(tasks));
  }
  std::set<int> unconfined(tasks.begin(), tasks.end());
  if (!hierarchy.has(Controller::kSystemd)) return unconfined;
  for (const HostDaemon& daemon : plan.daemons) {
    for (const int task :
         TRY(read_ids(root, hierarchy.folder(Controller::kSystemd, daemon.cgroup), "tasks", Reach::kSubtree)))
      unconfined.erase(task);
  }
  return unconfined;
}

class TasksWriter final : public Writer {
 public:
  using Writer::Writer;

  // The entry of its cpuset undoes it.
  Result<void> note(const Subject& /*subject*/, const Subject::Item& /*item*/) override { return {}; }
  bool could_be_undone(const Subject& /*subject*/, const Desired& desired) const override {
    return writing_.undo.saved().find({Kind::kCpus, desired.resource.subject}) != nullptr;
  }

  // It sweeps until it finds none, because a thread may fork before we reach it.
  void write(const Subject& subject, std::span<Write> writes) override {
    constexpr int kSweeps = 10;
    // PID 1 comes first, since what it starts afterwards is born pinned.
    std::ranges::stable_partition(writes,
                                  [](const Write& write) { return write.change.resource.subject == kInitScope; });
    for (int sweep = 0, moved = 1; sweep < kSweeps && std::exchange(moved, 0) > 0; ++sweep) {
      const Result<StrayTasks> strays = writing_.pins.note().and_then(
          [&] { return find_stray_tasks(writing_.kernel.root(), writing_.hierarchy, writing_.plan); });
      for (Write& write : writes) {
        const std::string& cgroup = write.change.resource.subject;
        if (!strays) write.outcome = Failure(strays.error());
        if (!could_be_undone(subject, *write.item->desired))
          write.outcome = system_failure("its cpuset could not be set");
        if (!write.outcome || !strays->contains(cgroup)) continue;
        write.outcome = move_tasks(writing_.kernel, strays->at(cgroup), cgroup);
        ++moved;
      }
    }
  }

  Change read_back(const Subject& /*subject*/, const Write& write) override {
    return write.change.after(write.outcome);
  }
};

}  // namespace

std::unique_ptr<Writer> make_tasks_writer(Writing& writing) { return std::make_unique<TasksWriter>(writing); }

Result<StrayTasks> find_stray_tasks(const Root& root, const Hierarchy& hierarchy, const Plan& plan) {
  std::vector<CgroupName> pinned;
  for (const Cgroup& cgroup : plan.cgroups) {
    if (plan.find(Kind::kTasks, cgroup.name.path) != nullptr) pinned.push_back(cgroup.name);
  }
  if (!hierarchy.has(Controller::kCpuset)) return {};
  // A cgroup claims its threads before its parent does.
  std::ranges::sort(pinned, std::greater(), &CgroupName::path);
  std::set<int> unconfined = TRY(unconfined_tasks(root, hierarchy, plan));
  StrayTasks strays;
  for (const CgroupName& name : pinned) {
    std::vector<int> pinned_already;
    if (name.path == kInitScope) pinned_already = TRY(tasks_in_cpuset(root, hierarchy, name.path));
    for (const int task : TRY(members_of(root, hierarchy, name))) {
      if (unconfined.erase(task) == 0 || is_among(pinned_already, task)) continue;
      // One that cannot be read may well be there.
      const std::optional<Process> process = find_process(root, task).value_or(Process());
      if (process && !process->is_kernel_thread && !process->has_exited) strays[name.path].push_back(task);
    }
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
  for (int pass = 0; pass < kPasses; ++pass)
    TRY(move_tasks(kernel, TRY(tasks_in_cpuset(kernel.root(), kernel.hierarchy(), cgroup)), ""));
  return {};
}

}  // namespace coreward
