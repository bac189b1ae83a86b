#include "policy/plan/plan_in_force.h"

#include <algorithm>

namespace coreward {

NodePlan until_kubelet_restarts(NodePlan running, const NodePlan& next) {
  for (CgroupPlan& cgroup : running.cgroups) {
    const CgroupPlan* later = next.find(cgroup.name.path);
    for (WantedValue& want : cgroup.wants) {
      const WantedValue* then = later == nullptr ? nullptr : later->find(want.attribute);
      if (then != nullptr && then->value != want.value) want.next = then->value;
    }
  }
  for (const CgroupPlan& cgroup : next.cgroups) {
    // If the pods cgroup moves, the kubelet creates the new one itself at its restart.
    if (!cgroup.kubelet_needs || cgroup.role == Role::kPods) continue;
    const auto same = std::ranges::find_if(running.cgroups, [&](const CgroupPlan& c) { return c.name == cgroup.name; });
    if (same != running.cgroups.end()) {
      same->kubelet_needs = true;
    } else {
      running.cgroups.push_back({.role = cgroup.role, .name = cgroup.name, .kubelet_needs = true});
    }
  }
  return running;
}

KubeletSettings with_cpu_policy_of(const KubeletSettings& other, KubeletSettings kubelet) {
  kubelet.static_policy = other.static_policy;
  kubelet.cpu_options = other.cpu_options;
  // The kubelet refuses a list of CPUs beside a reserved cgroup.
  if (other.reserved_cpus && !kubelet.kube_reserved.cgroup && !kubelet.system_reserved.cgroup)
    kubelet.reserved_cpus = other.reserved_cpus;
  return kubelet;
}

NodePlan essentials_of(NodePlan plan) {
  plan.restores_unlisted = false;
  plan.places_containers = plan.offers_isolated = false;
  plan.warnings.clear();
  plan.pods_cgroup.reset();
  std::erase_if(plan.cgroups,
                [](const CgroupPlan& cgroup) { return cgroup.role == Role::kPods || !cgroup.kubelet_needs; });
  for (CgroupPlan& cgroup : plan.cgroups) cgroup.wants.clear();
  return plan;
}

NodePlan hold_kubelet_values(NodePlan next, bool runs_static_policy) {
  next.restores_unlisted = false;
  next.places_containers = next.places_containers && !runs_static_policy;
  next.offers_isolated = next.offers_isolated && next.places_containers;
  for (CgroupPlan& cgroup : next.cgroups) {
    for (WantedValue& want : cgroup.wants)
      want.pending = want.from_kubelet || (runs_static_policy && want.attribute == Attribute::kCpus);
  }
  return next;
}

}  // namespace coreward
