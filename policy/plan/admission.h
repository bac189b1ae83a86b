#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "policy/plan/plan.h"

// A kubelet that starts admits every running pod again, and ends those that no longer fit into allocatable.
namespace coreward {

inline constexpr const char* kNotAdmitted = "pod-not-admitted";

// A node shows a pod's request only roughly.
struct RequestRange {
  std::int64_t least = 0;
  std::int64_t most = 0;
};

struct PodRequest {
  std::string label;  // "default/web", printable
  RequestRange cpu_milli{};
  RequestRange memory_bytes{};
  std::uint64_t start_ticks = 0;  // of its oldest process
};

// What allocatable can lose before a pod may be rejected.
struct Headroom {
  std::int64_t cpu_milli = 0;
  std::int64_t memory_bytes = 0;
};

Headroom headroom_of(const std::vector<PodRequest>& pods, const Allocatable& allocatable);

// One entry for each pod that the kubelet would reject under `later`, or may. A resource that does not shrink from
// `now` is not checked, since the pods fit into it already. `now` is null where it is unknown.
Diagnostics rejected_pods(std::vector<PodRequest> pods, const Allocatable* now, const Allocatable& later);

}  // namespace coreward
