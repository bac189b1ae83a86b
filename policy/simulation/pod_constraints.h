#pragma once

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

}  // namespace coreward
