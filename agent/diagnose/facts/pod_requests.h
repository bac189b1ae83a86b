#pragma once

#include <optional>
#include <vector>

#include "agent/diagnose/facts/pod_tree.h"
#include "agent/inputs/node/read_inputs.h"
#include "policy/plan/admission.h"

namespace coreward {

// The memory that a container of a Burstable pod requests, by its oom_score_adj. Nothing if that does not tell.
std::optional<RequestRange> memory_request_by_score(const Node& node, const SeenContainer& container);

// What each running pod requests, as far as its cgroups and its processes tell. No API server is asked.
Result<std::vector<PodRequest>> read_pod_requests(const Node& node);

// The pods that the kubelet would reject if it started with this allocatable. Pods that cannot be read are one entry.
Diagnostics pods_rejected_under(const Node& node, const Decision& decision, const Allocatable& later);

}  // namespace coreward
