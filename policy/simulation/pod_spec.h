#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/placement/pod.h"
#include "policy/simulation/pod_constraints.h"

namespace coreward {

struct ContainerSpec {
  enum class Kind { kInit, kSidecar, kApp };

  std::string name;
  Kind kind = Kind::kApp;
  std::int64_t cpu_milli = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t isolated_cpus = 0;
  // The other resources by their names: bytes of "hugepages-2Mi", or a number of "intel.com/sriov".
  std::map<std::string, std::int64_t> others{};

  bool operator==(const ContainerSpec&) const = default;
};

// A pod as its manifest has it, with the API server's defaults.
struct PodSpec {
  std::string namespace_name;
  std::string name;
  std::string workload;  // "Deployment/web", for a pod from a template
  bool infrastructure = false;
  bool guaranteed = false;
  bool deleted = false;                    // this only removes the earlier pod of that name
  std::vector<ContainerSpec> containers;   // in the order of starting
  std::optional<ContainerSpec> pod_level;  // spec.resources
  ContainerSpec overhead;
  SharedConstraints constraints{};

  // What the scheduler counts: the largest sum over containers that run at the same time, plus the overhead. See
  // https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/component-helpers/resource/helpers.go.
  std::int64_t request(const std::function<std::int64_t(const ContainerSpec&)>& amount_of) const;
  std::map<std::string, std::int64_t> other_requests() const;
  bool operator==(const PodSpec&) const = default;
};

// Adds two amounts that are not negative without overflow, since a manifest can make them arbitrarily large.
std::int64_t saturating_sum(std::int64_t a, std::int64_t b);

}  // namespace coreward
