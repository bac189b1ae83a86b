#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "topology/root.h"

namespace coreward {

// k3s and MicroK8s run the kubelet inside a larger program.
inline constexpr std::array kKubeletNames{"kubelet", "k3s-server", "k3s-agent", "kubelite"};

// One run of the kubelet. Process ids are reused; with the start time they are not.
struct KubeletRun {
  int pid = 0;
  std::uint64_t start_ticks = 0;

  bool operator==(const KubeletRun&) const = default;
};

// The node's own kubelet, if it runs. While `known` still does, /proc is not searched.
std::optional<KubeletRun> find_kubelet(const Root& root, const std::optional<KubeletRun>& known);

// The first of the files that was modified after the kubelet read it.
std::optional<std::string> changed_since_start(const Root& root, const KubeletRun& run,
                                               const std::vector<std::string>& files);

}  // namespace coreward
