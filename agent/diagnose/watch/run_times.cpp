#include "agent/diagnose/watch/run_times.h"

#include <algorithm>

namespace coreward {

TimeOnCpu& TimeOnCpu::operator+=(const TimeOnCpu& other) {
  total_ns += other.total_ns;
  longest_ns = std::max(longest_ns, other.longest_ns);
  runs += other.runs;
  return *this;
}

WatchedThread& RunTimes::thread(ThreadId id) {
  const auto [place, is_new] = places_.try_emplace(id.tid, threads_.size());
  if (is_new) threads_.push_back({.id = id});
  return threads_[place->second];
}

void RunTimes::end_run(ThreadId id, std::uint64_t end_ns) {
  if (end_ns <= since_ns_) return;
  const std::uint64_t length = end_ns - since_ns_;
  since_ns_ = end_ns;
  if (id.tid == 0) {
    idle_ns_ += length;
  } else {
    thread(id).time += {.total_ns = length, .longest_ns = length, .runs = 1};
  }
}

void RunTimes::add(const CpuEvent& event) {
  // A thread has lost its id by its last switch, so the switch before tells better who is running.
  const ThreadId running = running_.value_or(event.thread);
  switch (event.type) {
    case CpuEvent::Type::kSwitch:
      end_run(running, event.time_ns);
      running_ = event.other;
      if (event.other.tid != 0) thread(event.other);
      break;
    case CpuEvent::Type::kCgroup:
      if (running.tid != 0) thread(running).cgroup_id = event.cgroup_id;
      break;
    case CpuEvent::Type::kName:
      thread(event.thread).name = event.name;
      break;
    case CpuEvent::Type::kFork:
      // The id may have been another thread's before.
      places_.erase(event.thread.tid);
      thread(event.thread).parent = event.other.pid;
      break;
    case CpuEvent::Type::kExit:
      if (WatchedThread& ended = thread(event.thread); ended.parent == 0) ended.parent = event.other.pid;
      break;
    case CpuEvent::Type::kLost:
      // Nobody is charged for the gap.
      has_lost_events_ = true;
      running_.reset();
      since_ns_ = std::max(since_ns_, event.time_ns);
      break;
  }
}

void RunTimes::finish(std::uint64_t end_ns, ThreadId running) { end_run(running_.value_or(running), end_ns); }

std::vector<WatchedThread*> RunTimes::take_new() {
  std::vector<WatchedThread*> fresh;
  for (; taken_ < threads_.size(); ++taken_) fresh.push_back(&threads_[taken_]);
  return fresh;
}

}  // namespace coreward
