#include "policy/plan/placement.h"

namespace coreward {

Result<CpuOwners> Placement::owners() const {
  if (has_other_placer) return system_failure("another plugin places containers, so the exclusive CPUs are unknown");
  CpuOwners owners{.exclusive = exclusive()};
  for (const auto& [uid, pod] : pods) {
    for (const auto& [id, container] : pod.running) {
      if (!container.own().empty()) owners.containers[{uid, container.facts.name}] = container.own();
    }
  }
  return owners;
}

ExclusiveCgroups Placement::exclusive_cgroups() const {
  ExclusiveCgroups cgroups;
  for (const auto& [uid, pod] : pods) {
    for (const auto& [id, container] : pod.running) {
      const auto cgroup = container.own().empty() ? containers.end() : containers.find(id);
      if (cgroup == containers.end() || !cgroup->second.has_started) continue;
      cgroups.push_back({cgroup->second.path, container.own(), container_label(pod.facts, container.facts.name)});
    }
  }
  return cgroups;
}

CpuSet Placement::exclusive() const {
  CpuSet held;
  for (const auto& [uid, pod] : pods) held |= pod.held;
  return held;
}

CpuSet Placement::cpus_of(const Ledger::Pod& pod, const Ledger::Container& container) const {
  return Ledger::cpus_of(pod, container, reserved, free());
}

std::size_t Placement::containers_in(Pool pool) const {
  std::size_t count = 0;
  for (const auto& [uid, pod] : pods) {
    for (const auto& [id, container] : pod.running) count += Ledger::pool_of(pod, container) == pool ? 1U : 0U;
  }
  return count;
}

std::int64_t Placement::infrastructure_milli() const {
  std::int64_t total = 0;
  for (const auto& [uid, pod] : pods) {
    for (const auto& [id, container] : pod.running)
      total += pod.facts.infrastructure ? container.facts.request_milli : 0;
  }
  return total;
}

}  // namespace coreward
