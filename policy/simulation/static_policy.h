#pragma once

#include "policy/placement/allocate.h"
#include "policy/simulation/simulation.h"

namespace coreward {

// A model of the kubelet's static policy, with its faults. It assigns CPUs at admission and frees them with the pod.
// See https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/cpumanager/policy_static.go.
class StaticPolicy {
 public:
  static constexpr Pinner kPinner = Pinner::kStaticPolicy;

  StaticPolicy(const Machine& machine, CpuSet reserved, AllocationRules rules);

  // Fills in `placed` with each container's exclusive CPUs. A refusal leaves the policy's state unchanged.
  Granted<void> admit(const PodSpec& pod, PlacedPod& placed);
  void remove(const PodSpec& /*pod*/, const PlacedPod& placed) { default_set_ |= placed.holds; }
  const CpuSet& shared() const { return default_set_; }

 private:
  PickTopology topology_;
  CpuSet reserved_;
  AllocationRules rules_;
  CpuSet default_set_;
};

// The same refusal, with the container's name before its detail.
tl::unexpected<Refusal> refused_container(const ContainerSpec& container, Refusal refusal);

}  // namespace coreward
