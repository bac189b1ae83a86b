#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "policy/placement/refusal.h"
#include "policy/settings.h"
#include "policy/simulation/pod_spec.h"
#include "topology/base/diagnostic.h"
#include "topology/machine.h"

namespace coreward {

// The kubelet's `maxPods` and `podsPerCore`, where it sets them.
struct PodLimits {
  std::optional<int> max_pods{};
  std::optional<int> pods_per_core{};
};

// The checks of the scheduler and the kubelet that have nothing to do with CPUs, huge pages or devices. See
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/lifecycle/predicate.go.
class PodAdmission {
 public:
  PodAdmission(const Machine& machine, const std::optional<KubeletSettings>& kubelet, const PodLimits& limits,
               bool has_static_policy);

  Granted<void> check(const PodSpec& pod) const;
  // The pod must outlive this object.
  void add(const PodSpec& pod);
  void remove(const PodSpec& pod);
  Diagnostics warnings() const;

 private:
  Granted<void> check_memory_of_one_node(const PodSpec& pod) const;
  Granted<void> check_host_ports(const PodSpec& pod) const;
  Granted<void> check_anti_affinity(const PodSpec& pod) const;

  bool has_kubelet_;
  bool has_static_policy_;
  std::size_t most_pods_;
  std::string most_pods_key_;
  bool pins_memory_ = false;                       // to one of several NUMA nodes
  std::optional<std::int64_t> largest_numa_node_;  // its bytes; set if memory must come from one node
  TopologyScope scope_ = TopologyScope::kContainer;
  std::vector<const PodSpec*> pods_;
  std::vector<const PodSpec*> with_anti_affinity_;
  // For each port, the pods that hold it and their addresses.
  std::map<std::string, std::vector<std::pair<const PodSpec*, std::string>>> host_ports_;
};

}  // namespace coreward
