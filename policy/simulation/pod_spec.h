#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "policy/placement/pod.h"

namespace coreward {

struct HostPort {
  std::string address;  // empty for every address
  std::string port;     // "53/UDP"

  bool operator==(const HostPort&) const = default;
};

// One requirement of a label selector.
struct LabelRequirement {
  std::string key;
  std::optional<std::set<std::string>> values;  // absent for any value
  bool is_negated = false;

  bool operator==(const LabelRequirement&) const = default;
};

// The pods that a required podAntiAffinity keeps off a pod's node.
struct AntiAffinity {
  std::vector<LabelRequirement> labels{};
  std::optional<std::set<std::string>> namespaces{};  // absent for all

  bool operator==(const AntiAffinity&) const = default;
};

// What can keep a pod off a node that has room for its requests.
struct PodConstraints {
  Labels labels{};
  std::vector<HostPort> host_ports{};
  std::vector<AntiAffinity> anti_affinities{};
  bool is_for_windows = false;
  bool needs_static_policy = false;
  std::optional<std::string> forbidden{};  // why the API server would not create it

  bool operator==(const PodConstraints&) const = default;
};

// The replicas of a workload share one copy, since there may be thousands of them.
class SharedConstraints {
 public:
  SharedConstraints() : SharedConstraints(PodConstraints()) {}
  explicit SharedConstraints(PodConstraints value) : value_(std::make_shared<PodConstraints>(std::move(value))) {}

  const PodConstraints& operator*() const { return *value_; }
  const PodConstraints* operator->() const { return value_.get(); }
  bool operator==(const SharedConstraints& other) const { return *value_ == *other.value_; }

 private:
  std::shared_ptr<const PodConstraints> value_;
};

struct ContainerSpec {
  enum class Kind { kInit, kSidecar, kApp };

  std::string name;
  Kind kind = Kind::kApp;
  std::int64_t cpu_milli = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t isolated_cpus = 0;
  // The other resources by their names: bytes of "hugepages-2Mi", or a number of "intel.com/sriov".
  std::map<std::string, std::int64_t> others{};
  std::int64_t cpu_limit_milli = 0;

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
  std::string spoiler{};  // see `PinningCase`
  Labels tuning{};        // the annotations that seem meant to tune CPUs
  bool is_virtual_machine = false;

  // What the scheduler counts: the largest sum over containers that run at the same time, plus the overhead. See
  // https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/component-helpers/resource/helpers.go.
  std::int64_t request(const std::function<std::int64_t(const ContainerSpec&)>& amount_of) const;
  std::map<std::string, std::int64_t> other_requests() const;
  bool operator==(const PodSpec&) const = default;
};

// Adds two amounts that are not negative without overflow, since a manifest can make them arbitrarily large.
std::int64_t saturating_sum(std::int64_t a, std::int64_t b);

}  // namespace coreward
