#include "agent/diagnose/watch/observe_cpu.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include <fcntl.h>
#include <fmt/core.h>

#include "agent/diagnose/facts/tasks.h"
#include "agent/diagnose/watch/switch_recorder.h"
#include "topology/base/text.h"
#include "topology/interrupts.h"

namespace coreward {
namespace {

constexpr std::chrono::nanoseconds kPollInterval = std::chrono::milliseconds(20);
constexpr std::size_t kMostThreads = 200'000;

// The steady clock is CLOCK_MONOTONIC, by which the kernel stamps the events.
std::uint64_t monotonic_ns() {
  return static_cast<std::uint64_t>(
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
}

// Both files, unparsed, so that they are read at nearly the same moment.
struct CounterTables {
  Result<std::string> interrupts = Root().read("/proc/interrupts", kLargestInterruptTable);
  Result<std::string> softirqs = Root().read("/proc/softirqs");
};

Result<CpuCounters> rise_in(const char* file, const Result<std::string>& before, const Result<std::string>& after,
                            int cpu) {
  const auto parse = [&](const Result<std::string>& table) -> Result<CpuCounters> {
    if (!table) return Failure(table.error());
    Result<CpuCounters> counters = parse_counters(*table, cpu);
    return counters ? counters : within(file, counters.error());
  };
  const CpuCounters earlier = TRY(parse(before));
  return risen_between(earlier, TRY(parse(after)));
}

// The id of a cgroup of v2 is its file handle.
std::optional<std::string> cgroup_with_id(const std::string& mount, std::uint64_t id) {
  constexpr int kKernfsHandle = 0xfe;
  alignas(file_handle) std::array<char, sizeof(file_handle) + sizeof id> storage{};
  file_handle header{};
  header.handle_bytes = sizeof id;
  header.handle_type = kKernfsHandle;
  std::memcpy(storage.data(), &header, sizeof header);
  std::memcpy(storage.data() + sizeof header, &id, sizeof id);
  const Result<Descriptor> top = Root().open_path(mount, O_RDONLY | O_DIRECTORY);
  if (!top) return std::nullopt;
  const Descriptor folder(
      ::open_by_handle_at(top->get(), reinterpret_cast<file_handle*>(storage.data()), O_PATH | O_CLOEXEC));
  std::error_code error;
  const std::string path = std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", folder.get()), error);
  return folder && path.starts_with(mount) ? std::optional(path.substr(mount.size())) : std::nullopt;
}

// Follows the threads on the CPU, and finds out whose they are before they end.
class ThreadFollower {
 public:
  ThreadFollower(SwitchRecorder& recorder, const Hierarchy& hierarchy, std::uint64_t start_ns)
      : recorder_(recorder), mount_(hierarchy.is_v1() ? "" : hierarchy.folders("").front()), times_(start_ns) {}

  void catch_up(std::uint64_t until_ns = UINT64_MAX) {
    for (const CpuEvent& event : recorder_.take()) {
      // A later switch still tells who was running at the end.
      if (event.time_ns > until_ns && event.type == CpuEvent::Type::kSwitch)
        return times_.finish(until_ns, event.thread);
      times_.add(event);
      if (event.cgroup_id != 0 && !cgroups_.contains(event.cgroup_id))
        cgroups_[event.cgroup_id] = cgroup_with_id(mount_, event.cgroup_id);
    }
    look_up_new_threads();
  }

  bool is_full() { return times_.threads().size() > kMostThreads; }

  void finish(std::uint64_t end_ns, CpuActivity& activity) {
    // Without a single switch, whatever runs there now has done so all the time.
    catch_up(end_ns);
    Result<ThreadId> running = ThreadId();
    if (!times_.knows_who_runs()) {
      running = running_on(activity.cpu);
      catch_up(end_ns);
    }
    if (!running) {
      activity.threads = Failure(running.error());
      return;
    }
    times_.finish(end_ns, *running);
    look_up_new_threads();
    for (WatchedThread& thread : times_.threads()) {
      if (const std::optional<std::string>& cgroup = cgroups_[thread.cgroup_id]) thread.cgroup = cgroup;
    }
    activity.threads = std::move(times_.threads());
    activity.idle_ns = times_.idle_ns();
    if (times_.has_lost_events())
      activity.warnings.push_back({"not-checked", "the kernel dropped some switches, so the tasks' times are too low"});
  }

 private:
  static std::string stat_of(ThreadId id) {
    return Root().attribute(fmt::format("/proc/{}/task/{}/stat", id.pid, id.tid)).value_or("");
  }

  // Of several that are runnable there, all but one are starved, and a real-time thread is the likely cause.
  static Result<ThreadId> running_on(int cpu) {
    ThreadId running;
    for (const Task& task : TRY(read_tasks(Root(), {cpu}))) {
      for (const Thread& thread : task.threads) {
        if (thread.stat.last_cpu != cpu || (running.tid != 0 && !thread.stat.is_realtime)) continue;
        const ThreadId id{task.process.pid, thread.stat.pid};
        const std::string stat = stat_of(id);
        if (stat.substr(stat.rfind(')') + 1).starts_with(" R")) running = id;
      }
    }
    return running;
  }

  void look_up_new_threads() {
    for (WatchedThread* thread : times_.take_new()) {
      const std::optional<Process> process = parse_stat(stat_of(thread->id));
      if (!process) continue;
      if (thread->name.empty()) thread->name = process->name;
      thread->is_kernel_thread = process->is_kernel_thread;
      // On cgroup v1 a process that has exited seems to be in the root.
      const std::optional<std::string> cgroups = Root().attribute(fmt::format("/proc/{}/cgroup", thread->id.pid));
      if (cgroups && !process->has_exited) thread->cgroup = parse_membership(*cgroups).path;
    }
  }

  SwitchRecorder& recorder_;
  std::string mount_;
  RunTimes times_;
  std::map<std::uint64_t, std::optional<std::string>> cgroups_;  // by id
};

}  // namespace

CpuActivity observe_cpu(const Hierarchy& hierarchy, int cpu, std::chrono::nanoseconds duration,
                        const WatchPause& pause) {
  CpuActivity activity{.cpu = cpu};
  // Opening and closing the recorder interrupts the CPU a few times, so the counts are read in between.
  Result<SwitchRecorder> recorder = SwitchRecorder::open(cpu, !hierarchy.is_v1());
  const CounterTables before;
  const std::uint64_t start_ns = monotonic_ns();
  const auto so_far = [&] { return std::chrono::nanoseconds(monotonic_ns() - start_ns); };
  std::optional<ThreadFollower> follower;
  if (recorder) follower.emplace(*recorder, hierarchy, start_ns);
  for (auto spent = so_far(); spent < duration && pause(std::min(kPollInterval, duration - spent), spent);
       spent = so_far()) {
    if (!follower) continue;
    follower->catch_up();
    if (!follower->is_full()) continue;
    activity.warnings.push_back({"not-checked", fmt::format("the watch ended early, at {} tasks", kMostThreads)});
    break;
  }
  activity.watched = so_far();
  const CounterTables after;
  if (follower) {
    follower->finish(start_ns + static_cast<std::uint64_t>(activity.watched.count()), activity);
  } else {
    activity.threads = Failure(recorder.error());
  }
  activity.interrupts = rise_in("/proc/interrupts", before.interrupts, after.interrupts, cpu);
  activity.softirqs = rise_in("/proc/softirqs", before.softirqs, after.softirqs, cpu);
  return activity;
}

}  // namespace coreward
