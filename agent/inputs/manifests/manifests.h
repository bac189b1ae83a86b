#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "policy/simulation/simulation.h"

namespace coreward {

inline constexpr std::size_t kLargestManifest = std::size_t{32} << 20;
inline constexpr std::size_t kMostPods = 10'000;
inline constexpr std::size_t kMostContainers = 100;
inline constexpr std::size_t kMostContainersInAll = 100'000;

struct Manifests {
  std::vector<PodSpec> pods;
  std::size_t containers = 0;  // of all those pods
  Diagnostics warnings;
};

// Appends the pods in YAML or JSON text: Pods, lists of them, and one for each replica of a workload. A kind that
// seems to have pods and cannot be counted draws a warning.
Result<void> read_manifests(std::string_view text, const std::string& file, const OwnSettings& settings,
                            Manifests& manifests);

// The same for files on this machine; "-" is standard input.
Result<Manifests> load_manifests(const std::vector<std::string>& files, const OwnSettings& settings);

}  // namespace coreward
