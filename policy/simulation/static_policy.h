#pragma once

#include <vector>

#include "policy/placement/allocate.h"
#include "policy/simulation/pod_spec.h"

namespace coreward {

// The stock kubelet's static CPU manager, faults included, to compare ourselves with. It assigns a whole pod at its
// admission, and frees nothing until the pod goes.
class StaticPolicy {
 public:
  StaticPolicy(const Machine& machine, CpuSet reserved, AllocationRules rules);

  // Each container's exclusive CPUs; none for one that shares. A refusal changes nothing.
  Granted<std::vector<CpuSet>> admit(const PodSpec& pod);
  void release(const CpuSet& cpus) { default_set_ |= cpus; }
  const CpuSet& default_set() const { return default_set_; }

 private:
  PickTopology topology_;
  CpuSet reserved_;
  AllocationRules rules_;
  CpuSet default_set_;
};

}  // namespace coreward
