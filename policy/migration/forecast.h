#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/plan/moves.h"

// What becomes of the running pods when the kubelet restarts under another CPU policy, and admits them all again.
namespace coreward {

struct RunningContainer {
  std::string name;
  std::string id{};
  std::int64_t request_milli = 0;  // of a Guaranteed pod's container; 0 if unknown
  CpuSet cpus{};
  bool has_own_cpus = false;
  bool has_isolated_devices = false;
  Locality locality{};
};

struct RunningPod {
  PodFacts facts;  // with the least that it may request
  std::int64_t most_request_milli = 0;
  std::vector<RunningContainer> containers{};
  std::vector<RunningContainer> stopped{};  // its init containers, and any that is about to restart
};

struct Forecast {
  Moves moves;
  Diagnostics blockers;
  Diagnostics warnings;
};

// Every shared container loses or gains some CPUs, so one is worth listing only if it keeps none.
bool is_a_move(const CpuSet& from, const CpuSet& to, bool has_own_cpus);

// `settings` and `later` are those after the migration.
Forecast forecast(const std::vector<RunningPod>& pods, const Machine& machine, const Settings& settings,
                  const Plan& now, const Plan& later);

}  // namespace coreward
