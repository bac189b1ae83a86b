#include "agent/diagnose/usage/usage.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>

#include "agent/diagnose/facts/pod_tree.h"
#include "agent/state/peaks_file.h"

namespace coreward {

Result<NodeUsage> measure_usage(const Node& node, const Decision& decision) {
  const auto began = std::chrono::steady_clock::now();
  NodeUsage usage = TRY(read_usage(node, decision));
  if (usage.cgroups.empty()) return system_failure("there is no cgroup to measure in /sys/fs/cgroup");
  if (node.root.is_live()) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    const auto elapsed = std::chrono::steady_clock::now() - began;
    usage = TRY(read_usage(node, decision, usage, std::chrono::duration_cast<std::chrono::microseconds>(elapsed)));
  }
  const Result<std::optional<Peaks>> peaks = load_peaks(node.root);
  if (!peaks) usage.warnings.push_back({"state-unusable", peaks.error().message + "; the peaks are unknown"});
  if (peaks && *peaks) raise_peaks(usage, **peaks);
  return usage;
}

Result<std::vector<PodUsage>> measure_pods(const Node& node) {
  const std::vector<SeenPod> seen = TRY(read_pods(node.root, node.hierarchy, locate_pods(node).pods_cgroup));
  std::vector<PodUsage> pods;
  pods.reserve(seen.size());
  for (const SeenPod& pod : seen) {
    pods.push_back({.namespace_name = pod.namespace_name,
                    .name = pod.name,
                    .label = pod.label(),
                    .used = read_memory_and_pids(node, pod.cgroup)});
  }
  std::ranges::stable_sort(pods, std::greater(), [](const PodUsage& pod) { return pod.used.memory; });
  return pods;
}

}  // namespace coreward
