#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/settings.h"
#include "topology/base/root.h"

namespace coreward {

// k3s, MicroK8s and MicroShift run the kubelet inside a larger program.
inline constexpr std::array kKubeletNames{"kubelet", "k3s-server", "k3s-agent", "kubelite", "microshift"};

// A kubelet that refuses its settings or its cgroups exits within a moment of saving its checkpoint.
inline constexpr std::chrono::seconds kKubeletHasSettled{15};

// The facts about that process that can be read without privileges.
struct KubeletProcess {
  int pid = 0;
  std::string name;
  std::optional<std::vector<std::string>> command;  // nothing if it cannot be read
  std::string unit;                                 // the service that it runs in; empty if none
  std::uint64_t start_ticks = 0;
};

KubeletProcess describe_kubelet_process(const Root& root, int pid);

// Finds the node's running kubelet. While `known` still runs, /proc is not searched. It fails if no kubelet is found
// and /proc could not be read in full.
Result<std::optional<KubeletRun>> search_for_kubelet(const Root& root, const std::optional<KubeletRun>& known);
// Like search_for_kubelet, but returns `known` in place of a failure.
std::optional<KubeletRun> find_kubelet(const Root& root, const std::optional<KubeletRun>& known);

// The first of the files that was modified after the kubelet read it.
std::optional<std::string> changed_since_start(const Root& root, const KubeletRun& run,
                                               const std::vector<std::string>& files);

}  // namespace coreward
