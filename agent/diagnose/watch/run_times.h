#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace coreward {

// Both are 0 for the idle task. The kernel gives -1 for a thread that is in its last moments.
struct ThreadId {
  int pid = 0;
  int tid = 0;
};

// One thing that the kernel has seen happen on the watched CPU.
struct CpuEvent {
  enum class Type {
    kSwitch,  // from `thread` to `other`
    kCgroup,  // that of `thread`, just before its switch
    kName,    // `thread` has taken this name
    kFork,    // `other` has started `thread`
    kExit,    // of `thread`, whose parent is `other`
    kLost,    // the kernel has dropped events before this one
  };

  Type type = Type::kSwitch;
  std::uint64_t time_ns = 0;
  ThreadId thread{};
  ThreadId other{};
  std::uint64_t cgroup_id = 0;
  std::string name{};
};

struct TimeOnCpu {
  std::uint64_t total_ns = 0;
  std::uint64_t longest_ns = 0;
  std::uint64_t runs = 0;

  TimeOnCpu& operator+=(const TimeOnCpu& other);
};

struct WatchedThread {
  ThreadId id;
  TimeOnCpu time{};
  std::string name{};  // empty if it is unknown
  int parent = 0;      // likewise 0
  std::uint64_t cgroup_id = 0;
  std::optional<std::string> cgroup{};
  bool is_kernel_thread = false;
};

// Adds up, from the switches on one CPU, how long each thread has run there.
class RunTimes {
 public:
  explicit RunTimes(std::uint64_t start_ns) : since_ns_(start_ns) {}

  void add(const CpuEvent& event);
  // Ends the last run. `running` matters only if there was no switch to tell who that is.
  void finish(std::uint64_t end_ns, ThreadId running);
  // Those that have come since the last call, to be looked up while they live. `add` invalidates the pointers.
  std::vector<WatchedThread*> take_new();

  bool knows_who_runs() const { return running_.has_value(); }
  std::vector<WatchedThread>& threads() { return threads_; }
  std::uint64_t idle_ns() const { return idle_ns_; }
  bool has_lost_events() const { return has_lost_events_; }

 private:
  WatchedThread& thread(ThreadId id);
  void end_run(ThreadId id, std::uint64_t end_ns);

  std::uint64_t since_ns_;
  std::optional<ThreadId> running_;
  std::vector<WatchedThread> threads_;
  std::map<int, std::size_t> places_;  // by tid
  std::size_t taken_ = 0;
  std::uint64_t idle_ns_ = 0;
  bool has_lost_events_ = false;
};

}  // namespace coreward
