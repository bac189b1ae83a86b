#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "policy/simulation.h"

namespace coreward {

inline constexpr std::size_t kLargestManifest = std::size_t{32} << 20;
inline constexpr std::size_t kMostPods = 10'000;
inline constexpr std::size_t kMostContainers = 100;

// Appends the pods in YAML or JSON text: Pods, lists of them, and one for each replica of a workload. Objects of
// other kinds, and pods that have finished, are passed over.
Result<void> read_manifests(std::string_view text, const std::string& file, std::string_view isolated_resource,
                            std::vector<PodSpec>& pods);

// The same for files on this machine; "-" is standard input.
Result<std::vector<PodSpec>> load_manifests(const std::vector<std::string>& files, std::string_view isolated_resource);

}  // namespace coreward
