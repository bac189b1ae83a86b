#pragma once

#include <map>
#include <set>
#include <string>

#include "policy/placement/refusal.h"
#include "policy/simulation/pod_spec.h"
#include "topology/base/diagnostic.h"

namespace coreward {

// How many devices the kubelet has of each resource.
using DeviceCounts = std::map<std::string, std::int64_t>;

// Counts a node's huge pages and devices as pods come and go.
class NodeResources {
 public:
  NodeResources(const Machine& machine, Result<DeviceCounts> devices);

  // Takes the pod's huge pages and devices, or none of them if it is refused.
  Granted<void> admit(const PodSpec& pod);
  void remove(const PodSpec& pod);
  // Warns of each resource that a pod asked for and that cannot be counted.
  Diagnostics warnings() const;
  // Whether any pod has devices.
  bool has_granted_devices() const;

 private:
  std::optional<std::int64_t> capacity_of(const std::string& resource) const;

  std::vector<HugePagePool> huge_pages_;
  bool huge_pages_are_known_;
  Result<DeviceCounts> devices_;
  std::map<std::string, std::int64_t> taken_;
  std::set<std::string> uncounted_;
};

}  // namespace coreward
