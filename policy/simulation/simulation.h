#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/placement/pinning.h"
#include "policy/placement/refusal.h"
#include "policy/plan/plan.h"
#include "policy/settings.h"
#include "policy/simulation/node_resources.h"
#include "policy/simulation/pod_admission.h"
#include "policy/simulation/pod_spec.h"

namespace coreward {

struct PlacedContainer {
  std::string name;
  Pool pool = Pool::kShared;
  CpuSet cpus{};
  CpuSet nodes{};
  std::optional<Diagnostic> shortfall{};
  std::optional<Reason> why_not_pinned{};
  bool seems_to_want_cpus = false;  // most containers share on purpose, and need no reason
};

struct PlacedPod {
  std::string namespace_name;
  std::string name;
  std::optional<Refusal> refusal{};
  std::int64_t request_milli = 0;
  CpuSet holds{};
  std::vector<PlacedContainer> containers{};
};

struct Simulation {
  std::vector<PlacedPod> pods{};
  CpuSet shared;
  Diagnostics warnings{};
  bool assumes_placement = false;  // it shows placement, which is off on this node
};

enum class Policy { kCoreward, kKubelet };

// Admits the pods in order, as if placement were on, or as the stock static policy would.
Result<Simulation> simulate(const std::vector<PodSpec>& pods, const Machine& machine, const Settings& settings,
                            const Plan& plan, Policy policy, const Result<DeviceCounts>& devices = {},
                            const PodLimits& limits = {});

}  // namespace coreward
