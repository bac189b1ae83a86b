#include "policy/plan/plan_in_force.h"

#include <algorithm>

namespace coreward {

Plan until_kubelet_restarts(Plan running, const Plan& next) {
  for (Desired& desired : running.desired) {
    const Desired* const then = next.find(desired.kind(), desired.resource.subject);
    if (then != nullptr && then->value != desired.value) desired.next = then->value;
  }
  for (const Cgroup& cgroup : next.cgroups) {
    // If the pods cgroup moves, the kubelet creates the new one itself at its restart.
    if (!cgroup.kubelet_needs || cgroup.role == Role::kPods) continue;
    const auto same = std::ranges::find_if(running.cgroups, [&](const Cgroup& c) { return c.name == cgroup.name; });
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

Plan essentials_of(Plan plan) {
  plan.restores_unlisted = plan.restores_floors = false;
  plan.places_containers = plan.offers_isolated = plan.spares_pids = false;
  plan.warnings.clear();
  plan.pods_cgroup.reset();
  std::erase_if(plan.cgroups, [](const Cgroup& cgroup) { return cgroup.role == Role::kPods || !cgroup.kubelet_needs; });
  plan.desired.clear();
  return plan;
}

Plan hold_kubelet_values(Plan next, bool runs_static_policy) {
  next.restores_unlisted = false;
  next.places_containers = next.places_containers && !runs_static_policy;
  next.offers_isolated = next.offers_isolated && next.places_containers;
  for (Desired& desired : next.desired)
    desired.pending = desired.from_kubelet || (runs_static_policy && desired.kind() == Kind::kCpus);
  return next;
}

}  // namespace coreward
