#pragma once

#include <chrono>
#include <string_view>

#include "agent/diagnose/explain/explain.h"
#include "agent/diagnose/watch/observe_cpu.h"
#include "agent/inputs/node/config.h"

// `explain cpuN --for DURATION`.
namespace coreward {

// "500ms", "10s", "1.5m" or "1m30s", from 10 ms to an hour.
Result<std::chrono::nanoseconds> parse_watch_duration(std::string_view text);
// "cpu6", "cpu:6" or "cpu 6".
Result<int> parse_watched_cpu(std::string_view subject);

// Moves this process off that CPU of this machine, and watches it.
Result<Explanation> watch_cpu(const ConfigOverrides& overrides, int cpu, std::chrono::nanoseconds duration,
                              const WatchPause& pause);

}  // namespace coreward
