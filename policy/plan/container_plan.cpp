#include "policy/plan/container_plan.h"

#include <algorithm>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

class ContainerPlanner {
 public:
  ContainerPlanner(const Placement& placement, CgroupVersion version) : placement_(placement), free_(placement.free()) {
    plan_.version = version;
    plan_.restores_unlisted = false;
    plan_.places_containers = plan_.lists_containers = true;
  }

  // As under the static policy, a container with CPUs of its own has no quota, and neither has its pod.
  void add_pod(const Ledger::Pod& pod) {
    const auto sandbox = placement_.sandboxes.find(pod.facts.uid);
    const std::int64_t pod_quota = sandbox != placement_.sandboxes.end() ? sandbox->second.quota_milli.value_or(0) : 0;
    CgroupPlan parent{.role = Role::kPod, .workload = printable(pod.facts.namespace_name + "/" + pod.facts.name)};
    std::int64_t requested = 0;
    for (const auto& [id, container] : pod.running) {
      const auto cgroup = placement_.containers.find(id);
      const std::int64_t milli = container.facts.request_milli;
      requested += milli;
      if (cgroup == placement_.containers.end() || !cgroup->second.has_started) continue;
      const std::string& path = cgroup->second.path;
      const std::string label = label_of(pod, container.facts.name);
      pin_conmon(path, label);
      if (!pin(path, cpus_of(pod, container), label)) continue;
      parent.name = workload_cgroup(parent_of(path));
      CgroupPlan& pinned = plan_.cgroups.back();
      pinned.kubelet_quota = cgroup->second.quota_milli;
      if (container.own().empty()) continue;
      // If our state was lost, the runtime lists only the pod's quota. A Guaranteed container's equals its request.
      if (!pinned.kubelet_quota && pod_quota > 0)
        pinned.kubelet_quota = pod.facts.guaranteed && milli > 0 ? milli : pod_quota;
      parent.wants = {wanted_in(file_for(plan_.version, Attribute::kCpuQuota), kUnlimited, label)};
      pinned.wants.push_back(parent.wants.front());
    }
    // After a resize the runtime still lists the sandbox with its first size.
    if (pod_quota > 0) parent.kubelet_quota = std::max(pod_quota, requested);
    // Between an init container and the next one the pod's quota stays as it is.
    const bool is_starting = parent.wants.empty() && std::ranges::any_of(pod.running, has_own_cpus);
    if (!parent.name.path.empty() && !is_starting) plan_.cgroups.push_back(std::move(parent));
  }

  // A pause container is one thread, and belongs on the reserved CPUs. Kata and gVisor run all of a pod's work in that
  // cgroup instead, which then needs the CPUs of all the pod's containers.
  void add_sandbox(const std::string& uid, const std::string& path, std::size_t threads) {
    const auto pod = placement_.pods.find(uid);
    const std::string label = pod == placement_.pods.end() ? "a new pod's sandbox" : label_of(pod->second, "(sandbox)");
    pin_conmon(path, label);
    if (pod == placement_.pods.end()) {
      pin(path, threads > 1 && !free_.empty() ? free_ : helper_cpus(), label);
      return;
    }
    CpuSet cpus;
    for (const auto& [id, container] : pod->second.running) cpus |= cpus_of(pod->second, container);
    if (cpus.empty()) cpus = cpus_of(pod->second, {});
    pin(path, threads > 1 ? cpus : helper_cpus(), label);
  }

  NodePlan plan() && { return std::move(plan_); }

 private:
  static bool has_own_cpus(const std::pair<const std::string, Ledger::Container>& entry) {
    return !entry.second.own().empty();
  }
  static std::string label_of(const Ledger::Pod& pod, const std::string& container) {
    return printable(fmt::format("{}/{}/{}", pod.facts.namespace_name, pod.facts.name, container));
  }
  CpuSet cpus_of(const Ledger::Pod& pod, const Ledger::Container& container) const {
    return Ledger::cpus_of(pod, container, placement_.reserved, free_);
  }
  const CpuSet& helper_cpus() const { return placement_.reserved.empty() ? free_ : placement_.reserved; }

  bool pin(const std::string& path, const CpuSet& cpus, const std::string& reason) {
    if (cpus.empty()) return false;
    plan_.cgroups.push_back({.role = Role::kContainer,
                             .name = workload_cgroup(path),
                             .wants = {wanted_in(file_for(plan_.version, Attribute::kCpus), cpus, reason)},
                             .workload = reason});
    return true;
  }

  void pin_conmon(const std::string& container, const std::string& label) {
    if (const std::optional<std::string> conmon = conmon_beside(container))
      pin(*conmon, helper_cpus(), label + "'s conmon");
  }

  const Placement& placement_;
  const CpuSet free_;
  NodePlan plan_;
};

}  // namespace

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

CgroupName workload_cgroup(const std::string& path) {
  return {path, path.ends_with(".scope") || path.ends_with(".slice") ? file_name_of(path) : ""};
}

std::optional<std::string> conmon_beside(const std::string& container) {
  constexpr std::string_view kPrefix = "crio-";
  const std::string name = file_name_of(container);
  if (!name.starts_with(kPrefix)) return std::nullopt;
  return fmt::format("{}/crio-conmon-{}", parent_of(container), name.substr(kPrefix.size()));
}

NodePlan plan_containers(const Placement& placement, CgroupVersion version, const CountThreads& count_threads) {
  ContainerPlanner planner(placement, version);
  for (const auto& [uid, pod] : placement.pods) planner.add_pod(pod);
  for (const auto& [uid, sandbox] : placement.sandboxes) {
    const std::optional<std::size_t> threads = count_threads(sandbox.path);
    if (threads && *threads > 0) planner.add_sandbox(uid, sandbox.path, *threads);
  }
  return std::move(planner).plan();
}

Record record_of(Placement placement) {
  for (auto& [id, cgroup] : placement.containers) cgroup.has_started = true;
  Record record;
  const NodePlan plan = plan_containers(placement, CgroupVersion::kV2, [](const std::string& /*cgroup*/) { return 1; });
  for (const CgroupPlan& cgroup : plan.cgroups) {
    for (const WantedValue& want : cgroup.wants) {
      RecordedValue& value = record.enter(cgroup).values[want.attribute];
      if (want.attribute == Attribute::kCpuQuota && cgroup.kubelet_quota)
        value.earlier = want.file->format(static_cast<std::uint64_t>(*cgroup.kubelet_quota));
    }
  }
  return record;
}

}  // namespace coreward
