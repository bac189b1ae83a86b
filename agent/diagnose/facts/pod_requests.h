#pragma once

#include <vector>

#include "agent/inputs/node/read_inputs.h"
#include "policy/plan/admission.h"

namespace coreward {

// What each running pod requests, as far as its cgroups and its processes tell. No API server is asked.
Result<std::vector<PodRequest>> read_pod_requests(const Node& node);

// The pods that the kubelet would reject if it started with this allocatable. Pods that cannot be read are one entry.
Diagnostics pods_rejected_under(const Node& node, const Decision& decision, const Allocatable& later);

}  // namespace coreward
