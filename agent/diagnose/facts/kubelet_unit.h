#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "agent/diagnose/facts/last_words.h"
#include "agent/inputs/node/node.h"
#include "cgroupfs/systemd.h"

namespace coreward {

// A snapshot has this file in place of systemd and its journal.
inline constexpr const char* kKubeletUnitFile = "/coreward-kubelet-unit.json";

// The service that runs the kubelet, which may be k3s's or another distribution's.
struct KubeletUnit {
  // The first is the healthiest. One that has been restarted runs again, but not for long enough to tell.
  enum class State { kRunning, kRestarted, kRestarting, kFailed, kStopped };

  std::string name;
  State state = State::kRunning;
  std::uint32_t restarts = 0;
  LastWords last_words{};

  bool is_failing() const { return state != State::kRunning && state != State::kStopped; }
};

// Installers leave unused units behind, so it is the healthiest that is not stopped. `now` is on the monotonic clock.
std::optional<KubeletUnit> kubelet_unit_among(const std::vector<ServiceStatus>& services,
                                              std::chrono::microseconds now);

// Nothing if no unit runs a kubelet, or if a capture does not tell and its kubelet runs.
Result<std::optional<KubeletUnit>> read_kubelet_unit(const Node& node);

std::string format_kubelet_unit(const Result<std::optional<KubeletUnit>>& unit);

}  // namespace coreward
