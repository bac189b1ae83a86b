#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "agent/diagnose/facts/facts.h"
#include "agent/inputs/formats/tree.h"
#include "policy/placement/pinning.h"

namespace coreward {

// What a pod's author asked for, as far as the node shows it without an API server.
struct PodDeclaration {
  std::string uid{};  // empty for a static pod that has no cgroup
  std::string namespace_name{};
  std::string manifest_name{};                      // of a static pod, without the node's name that the kubelet appends
  std::vector<std::string> containers{};            // empty unless all are known
  std::map<std::string, std::int64_t> cpu_milli{};  // the requests that are known, by container
  std::vector<std::string> ephemeral{};             // the containers that `kubectl debug` has added, and that run
  std::string spoiler{};                            // see `PinningCase`
  bool is_guaranteed = false;
  bool has_pod_level = false;
  Labels annotations{};  // those that seem meant for tuning; only a manifest has all of them
};

// One for each pod that has a cgroup, and for each static pod's manifest.
std::vector<PodDeclaration> read_declarations(const Facts& facts);

// Manifests and the runtime's bundles hold environment variables, so a snapshot has this file in their place.
inline constexpr const char* kDeclarationsFile = "/coreward-snapshot-pods.json";
std::string format_declarations(const std::vector<PodDeclaration>& declarations);

// What the kubelet's settings say that only `explain` needs.
struct KubeletExtras {
  std::string static_pod_path{};
  bool enforces_cpu_quota = true;
};

// For a pod that has no manifest here. `allocated` is its entry in the kubelet's allocated_pods_state, or null.
PodDeclaration infer_declaration(const Facts& facts, const SeenPod& pod, const TreeNode* allocated,
                                 const KubeletExtras& kubelet);

QosClass qos_of(const SeenPod& pod);

}  // namespace coreward
