#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "agent/diagnose/watch/counters.h"
#include "agent/diagnose/watch/run_times.h"
#include "cgroupfs/hierarchy.h"
#include "topology/base/diagnostic.h"

namespace coreward {

// What has run on one CPU while we watched it.
struct CpuActivity {
  int cpu = 0;
  std::chrono::nanoseconds watched{};
  Result<std::vector<WatchedThread>> threads{};
  std::uint64_t idle_ns = 0;
  Result<CpuCounters> interrupts{};
  Result<CpuCounters> softirqs{};
  Diagnostics warnings{};
};

// Lets that much time pass, or less. It is told how long the watch has lasted, and returns whether to go on.
using WatchPause = std::function<bool(std::chrono::nanoseconds pause, std::chrono::nanoseconds so_far)>;

CpuActivity observe_cpu(const Hierarchy& hierarchy, int cpu, std::chrono::nanoseconds duration,
                        const WatchPause& pause);

}  // namespace coreward
