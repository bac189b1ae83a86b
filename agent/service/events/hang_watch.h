#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "topology/base/error.h"

// Ends a service that hangs within seconds. systemd's watchdog cannot be set that short: it goes by the clock, which
// runs on while a virtual machine is paused or a thread waits for a CPU. This counts looks instead, of which a pause
// is only one. It is a process of its own, since SIGSTOP stops every thread.
namespace coreward {

// What one look at a thread shows.
struct ThreadLook {
  std::uint64_t step = 0;  // it grows whenever a `Waiting` begins or ends
  bool is_waiting = false;
  char state = 'R';  // as in /proc/PID/stat
  std::uint64_t sleeps = 0;
  std::chrono::milliseconds cpu_time{};
};

// Tells a hang from slowness, by one thread's looks.
class HangJudge {
 public:
  // What the thread is doing, once that is a hang.
  std::optional<std::string_view> judge(const ThreadLook& look, std::chrono::milliseconds interval);

 private:
  ThreadLook last_;
  int stopped_ = 0;
  int asleep_ = 0;
  int spinning_ = 0;
};

inline constexpr std::chrono::milliseconds kLookInterval{2000};

// Forks the watching process, which kills this one at a hang and ends with it. Call it while there is only one thread.
Result<void> start_hang_watch(std::chrono::milliseconds interval = kLookInterval);

// The thread that makes one is watched for as long as it lasts. Without `start_hang_watch` it does nothing.
class WatchedThread {
 public:
  enum class Role { kLoop, kPlugin };

  explicit WatchedThread(Role role);
  WatchedThread(const WatchedThread&) = delete;
  WatchedThread& operator=(const WatchedThread&) = delete;
  ~WatchedThread();
};

// While one lasts, this thread may sleep for any time. They do not nest.
class Waiting {
 public:
  Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting();
};

}  // namespace coreward
