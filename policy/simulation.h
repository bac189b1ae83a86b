#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/node_plan.h"
#include "policy/pod.h"
#include "policy/settings.h"

namespace coreward {

struct ContainerSpec {
  enum class Kind { kInit, kSidecar, kApp };

  std::string name;
  Kind kind = Kind::kApp;
  std::int64_t cpu_milli = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t isolated_cpus = 0;

  bool operator==(const ContainerSpec&) const = default;
};

// A pod as its manifest has it, with the API server's defaults.
struct PodSpec {
  std::string space;
  std::string name;
  std::string workload;  // "Deployment/web", for a pod from a template
  PodMarks marks;
  bool guaranteed = false;
  bool deleted = false;                    // this only removes the earlier pod of that name
  std::vector<ContainerSpec> containers;   // in the order of starting
  std::optional<ContainerSpec> pod_level;  // spec.resources
  ContainerSpec overhead;

  // What the scheduler counts: the most that runs at once.
  std::int64_t request(std::int64_t ContainerSpec::*resource) const;
  bool operator==(const PodSpec&) const = default;
};

struct PlacedContainer {
  std::string name;
  Pool pool = Pool::kShared;
  CpuSet cpus;
  std::optional<Warning> shortfall{};
};

struct PlacedPod {
  std::string space;
  std::string name;
  std::optional<std::string> error;
  std::int64_t request_milli = 0;
  CpuSet holds;
  std::vector<PlacedContainer> containers;
};

struct Simulation {
  std::vector<PlacedPod> pods;
  CpuSet shared;
  Warnings warnings;
};

enum class Policy { kCoreward, kKubelet };

// Admits the pods in order, as if placement were on, or as the stock static policy would.
Result<Simulation> simulate(const std::vector<PodSpec>& pods, const Machine& machine, const Settings& settings,
                            const NodePlan& plan, Policy policy);

}  // namespace coreward
