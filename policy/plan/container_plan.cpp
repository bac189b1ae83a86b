#include "policy/plan/container_plan.h"

#include <algorithm>

#include <fmt/core.h>

#include "policy/plan/diff.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

class ContainerPlanner {
 public:
  ContainerPlanner(Plan& plan, const Placement& placement)
      : plan_(plan), placement_(placement), free_(placement.free()) {}

  // As under the static policy, a container with CPUs of its own has no quota, and neither has its pod.
  void add_pod(const Ledger::Pod& pod) {
    const auto sandbox = placement_.sandboxes.find(pod.facts.uid);
    const std::int64_t pod_quota = sandbox != placement_.sandboxes.end() ? sandbox->second.quota_milli.value_or(0) : 0;
    Cgroup parent{.role = Role::kPod, .workload = printable(pod.facts.namespace_name + "/" + pod.facts.name)};
    std::vector<Desired> lifted;
    std::int64_t requested = 0;
    for (const auto& [id, container] : pod.running) {
      const auto cgroup = placement_.containers.find(id);
      const std::int64_t milli = container.facts.request_milli;
      requested += milli;
      if (cgroup == placement_.containers.end() || !cgroup->second.has_started) continue;
      const std::string& path = cgroup->second.path;
      const std::string label = container_label(pod.facts, container.facts.name);
      pin_conmon(path, label);
      if (!pin(path, cpus_of(pod, container), label)) continue;
      parent.name = workload_cgroup(parent_of(path));
      Cgroup& pinned = plan_.other_cgroups.back();
      pinned.kubelet_quota = cgroup->second.quota_milli;
      if (container.own().empty()) continue;
      // If our state was lost, the runtime lists only the pod's quota. A Guaranteed container's equals its request.
      if (!pinned.kubelet_quota && pod_quota > 0)
        pinned.kubelet_quota = pod.facts.guaranteed && milli > 0 ? milli : pod_quota;
      lifted = {{{Kind::kCpuQuota, path}, kUnlimited, label}};
      plan_.desired.push_back(lifted.front());
    }
    // After a resize the runtime still lists the sandbox with its first size.
    if (pod_quota > 0) parent.kubelet_quota = std::max(pod_quota, requested);
    // Between an init container and the next one the pod's quota stays as it is.
    const bool is_starting = lifted.empty() && std::ranges::any_of(pod.running, has_own_cpus);
    if (!parent.name.path.empty() && !is_starting) plan_.add(std::move(parent), std::move(lifted));
  }

  // A pause container is one thread, and belongs on the reserved CPUs. Kata and gVisor run all of a pod's work in that
  // cgroup instead, which then needs the CPUs of all the pod's containers.
  void add_sandbox(const std::string& uid, const std::string& path, std::size_t threads) {
    const auto pod = placement_.pods.find(uid);
    const std::string label =
        pod == placement_.pods.end() ? "a new pod's sandbox" : container_label(pod->second.facts, "(sandbox)");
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

 private:
  static bool has_own_cpus(const std::pair<const std::string, Ledger::Container>& entry) {
    return !entry.second.own().empty();
  }
  CpuSet cpus_of(const Ledger::Pod& pod, const Ledger::Container& container) const {
    return Ledger::cpus_of(pod, container, placement_.reserved, free_);
  }
  const CpuSet& helper_cpus() const { return placement_.reserved.empty() ? free_ : placement_.reserved; }

  bool pin(const std::string& path, const CpuSet& cpus, const std::string& reason) {
    if (cpus.empty()) return false;
    plan_.add({.role = Role::kContainer, .name = workload_cgroup(path), .workload = reason},
              {{{Kind::kCpus}, cpus, reason}});
    return true;
  }

  void pin_conmon(const std::string& container, const std::string& label) {
    if (const std::optional<std::string> conmon = conmon_beside(container))
      pin(*conmon, helper_cpus(), label + "'s conmon");
  }

  Plan& plan_;
  const Placement& placement_;
  const CpuSet free_;
};

}  // namespace

CgroupName workload_cgroup(const std::string& path) {
  return {path, path.ends_with(".scope") || path.ends_with(".slice") ? file_name_of(path) : ""};
}

std::optional<std::string> conmon_beside(const std::string& container) {
  constexpr std::string_view kPrefix = "crio-";
  const std::string name = file_name_of(container);
  if (!name.starts_with(kPrefix)) return std::nullopt;
  return fmt::format("{}/crio-conmon-{}", parent_of(container), name.substr(kPrefix.size()));
}

void plan_containers(Plan& plan, const Placement& placement, const ThreadCounts& threads) {
  ContainerPlanner planner(plan, placement);
  for (const auto& [uid, pod] : placement.pods) planner.add_pod(pod);
  for (const auto& [uid, sandbox] : placement.sandboxes) {
    const auto count = threads.find(sandbox.path);
    if (count != threads.end() && count->second > 0) planner.add_sandbox(uid, sandbox.path, count->second);
  }
}

void plan_qos_cgroups(Plan& plan, const Placement& placement, const std::vector<CgroupName>& existing,
                      const CpuSet& closed) {
  const std::optional<CpuSet> pods = plan.pods_cpuset();
  if (!pods) return;
  const CpuSet& all = *pods;
  for (const CgroupName& name : existing) {
    if (parent_of(name.path) != plan.pods_cgroup->path) continue;
    CpuSet cpus = all - closed;
    // On v1 a container fails to start with a CPU that its parent lacks.
    for (const auto& [id, container] : placement.containers) {
      if (plan.version == CgroupVersion::kV1 && !container.has_started && is_within(container.path, name.path))
        cpus |= container.created_with & all;
    }
    std::vector<Desired> values;
    if (cpus != all && !cpus.empty()) values.push_back({{Kind::kCpus}, cpus, "all but the exclusive CPUs"});
    plan.add({.role = Role::kQos, .name = name}, std::move(values));
  }
}

UndoLog undo_log_of(Placement placement) {
  if (placement.version1_undo) return *placement.version1_undo;
  for (auto& [id, cgroup] : placement.containers) cgroup.has_started = true;
  ThreadCounts threads;
  for (const auto& [uid, sandbox] : placement.sandboxes) threads[sandbox.path] = 1;
  Plan plan;
  plan_containers(plan, placement, threads);
  UndoLog log;
  for (const Subject& subject : subjects_of(plan)) {
    if (subject.is_planned()) log.enter(*subject.cgroup);
    for (const Subject::Item& item : subject.items) log.enter(subject.cgroup, *item.desired, std::nullopt, {});
  }
  return log;
}

}  // namespace coreward
