#include "agent/diagnose/watch/ranking.h"

#include <algorithm>
#include <tuple>

#include "agent/diagnose/checks/moves.h"
#include "agent/diagnose/watch/advice.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using RankedRows = std::vector<Explanation::Row>;

std::int64_t microseconds_of(std::uint64_t nanoseconds) {
  return static_cast<std::int64_t>((nanoseconds + 500) / 1000);
}

std::string without_last_newline(std::string fix) {
  if (fix.ends_with('\n')) fix.pop_back();
  return fix;
}

const Task* task_with_pid(const Facts& facts, int pid) {
  if (!facts.tasks) return nullptr;
  const auto found = std::ranges::lower_bound(*facts.tasks, pid, {}, [](const Task& task) { return task.process.pid; });
  return found != facts.tasks->end() && found->process.pid == pid ? &*found : nullptr;
}

// One row: the threads of one name in a living process, or all ended tasks of one name in a cgroup.
struct TaskGroup {
  std::string name;
  std::optional<std::string> cgroup;
  const Task* living = nullptr;
  const Task* parent = nullptr;
  bool is_kernel_thread = false;
  int pid = 0;
  std::int64_t threads = 0;
  TimeOnCpu time{};
};

TaskGroup group_of(const Facts& before, const Facts& after, const WatchedThread& thread) {
  TaskGroup group{.name = thread.name,
                  .cgroup = thread.cgroup,
                  .living = task_with_pid(after, thread.id.pid),
                  .parent = task_with_pid(after, thread.parent),
                  .is_kernel_thread = thread.is_kernel_thread,
                  .pid = thread.id.pid};
  if (const Task* own = group.living != nullptr ? group.living : task_with_pid(before, thread.id.pid)) {
    if (group.name.empty()) group.name = own->process.name;
    if (group.living != nullptr || !group.cgroup) group.cgroup = own->cgroups.path;
    group.is_kernel_thread = own->process.is_kernel_thread;
  } else if (group.parent != nullptr) {
    if (group.name.empty()) group.name = "a child of " + group.parent->process.name;
    // systemd and the runtimes put their children into other cgroups.
    const bool keeps_children = group.parent->process.pid != 1 && !group.parent->process.name.starts_with("containerd");
    if (!group.cgroup && keeps_children) group.cgroup = group.parent->cgroups.path;
    group.is_kernel_thread = group.is_kernel_thread || group.parent->process.is_kernel_thread;
  }
  return group;
}

std::vector<TaskGroup> rank_groups(const Facts& before, const Facts& after, const std::vector<WatchedThread>& threads) {
  std::map<std::tuple<int, std::string, std::optional<std::string>>, TaskGroup> groups;
  for (const WatchedThread& thread : threads) {
    if (thread.time.runs == 0) continue;
    const TaskGroup own = group_of(before, after, thread);
    TaskGroup& group =
        groups.try_emplace({own.living != nullptr ? own.pid : 0, own.name, own.cgroup}, own).first->second;
    if (group.pid != own.pid) group.pid = 0;
    if (group.parent == nullptr) group.parent = own.parent;
    ++group.threads;
    group.time += thread.time;
  }
  std::vector<TaskGroup> ranked;
  ranked.reserve(groups.size());
  for (auto& [key, group] : groups) ranked.push_back(std::move(group));
  std::ranges::stable_sort(ranked, std::greater(), [](const TaskGroup& group) { return group.time.total_ns; });
  return ranked;
}

std::string owner_of_group(const Facts& facts, const TaskGroup& group) {
  const Facts::Resident resident = facts.resident_of(group.cgroup.value_or(""));
  if (resident.pod != nullptr) return resident.pod->label(resident.container);
  if (group.is_kernel_thread) return "the kernel";
  if (!group.cgroup) return "";
  std::string owner = group.cgroup->empty() ? "/" : *group.cgroup;
  for (const std::string_view level : split(*group.cgroup, '/')) {
    if (level.ends_with(".service") || level.ends_with(".scope")) owner = level;
  }
  return owner;
}

bool belongs_on(const Facts& facts, const TaskGroup& group, int cpu) {
  const Task ended{.process = {}, .cgroups = Membership::all_in(group.cgroup.value_or("")), .threads = {}};
  return fixes::rightful_cpus(facts, group.living != nullptr ? *group.living : ended).contains(cpu);
}

void add_tasks(const Facts& before, const Facts& after, const CpuActivity& activity, Explanation& explanation) {
  RankedRows own_rows;
  RankedRows other_rows;
  TimeOnCpu own_time;
  TimeOnCpu other_time;
  for (const TaskGroup& group : rank_groups(before, after, *activity.threads)) {
    const bool has_pod_ended = group.cgroup && after.resident_of(*group.cgroup).container == nullptr &&
                               before.resident_of(*group.cgroup).pod != nullptr;
    const Facts& facts = has_pod_ended ? before : after;
    Explanation::Row row{{"name", printable(group.name)},
                         {"pid", ""},
                         {"owner", printable(owner_of_group(facts, group))},
                         {"time_us", microseconds_of(group.time.total_ns)},
                         {"longest_us", microseconds_of(group.time.longest_ns)},
                         {"runs", static_cast<std::int64_t>(group.time.runs)},
                         {"threads", group.threads}};
    if (group.pid > 0) row[1].value = group.pid;
    const bool belongs = belongs_on(facts, group, activity.cpu);
    if (!belongs) {
      row.push_back(
          {"fix", without_last_newline(group.living != nullptr
                                           ? advice_for_task(after, activity.cpu, *group.living)
                                           : advice_for_ended_task(facts, activity.cpu, group.cgroup, group.parent))});
    }
    (belongs ? own_time : other_time) += group.time;
    (belongs ? own_rows : other_rows).push_back(std::move(row));
  }
  explanation.summary.insert(explanation.summary.end(), {{"owner_us", microseconds_of(own_time.total_ns)},
                                                         {"others_us", microseconds_of(other_time.total_ns)},
                                                         {"idle_us", microseconds_of(activity.idle_ns)}});
  explanation.sections.push_back({"owner_tasks", "Its owner's tasks", std::move(own_rows)});
  explanation.sections.push_back({"tasks", "Other tasks that ran there", std::move(other_rows)});
}

template <class Advise>
RankedRows rows_of_counters(const char* key, const CpuCounters& counters, Advise advise) {
  RankedRows rows;
  for (const CpuCounter& counter : counters) {
    const OwnedWork work = advise(counter);
    rows.push_back({{key, printable(counter.name)},
                    {"owner", printable(work.owner)},
                    {"count", std::int64_t{counter.count}},
                    {"fix", without_last_newline(work.fix)}});
  }
  return rows;
}

}  // namespace

void add_ranking(const Facts& before, const Facts& after, const CpuActivity& activity, Explanation& explanation) {
  const auto is_known = [&](const char* key, const auto& part) {
    if (part) return true;
    explanation.summary.push_back({key, ""});
    explanation.warnings.push_back(
        {"not-checked", std::string("the ") + key + " are unknown: " + part.error().message});
    return false;
  };
  explanation.summary.push_back({"watched_us", microseconds_of(static_cast<std::uint64_t>(activity.watched.count()))});
  if (is_known("tasks", activity.threads)) {
    add_tasks(before, after, activity, explanation);
  } else {
    for (const char* key : {"owner_tasks", "owner_us", "others_us", "idle_us"})
      explanation.summary.push_back({key, ""});
  }
  if (is_known("interrupts", activity.interrupts)) {
    const auto advise = [&](const CpuCounter& one) { return advice_for_interrupt(after, activity.cpu, one); };
    explanation.sections.push_back({"interrupts", "Interrupts", rows_of_counters("irq", *activity.interrupts, advise)});
  }
  if (is_known("softirqs", activity.softirqs)) {
    const auto advise = [&](const CpuCounter& one) { return advice_for_softirq(after, activity.cpu, one.name); };
    explanation.sections.push_back({"softirqs", "Softirqs", rows_of_counters("softirq", *activity.softirqs, advise)});
  }
  std::ranges::copy(activity.warnings, std::back_inserter(explanation.warnings));
}

}  // namespace coreward
