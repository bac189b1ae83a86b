#include <algorithm>
#include <map>
#include <span>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "agent/diagnose/facts/host_partitions.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

// The CPUs that the static policy gives to containers, or nothing if it is not in force.
struct HandedOut {
  CpuSet to_any;
  CpuSet to_shared;
};

std::optional<HandedOut> handed_out_by_static_policy(const Facts& facts) {
  const CpuSet& online = facts.node.machine.online;
  if (const std::optional<CpuManagerState> state = facts.cpu_state.value_or(std::nullopt); state && !state->damage) {
    if (!state->is_static()) return std::nullopt;
    return HandedOut{(state->shared | state->held()) & online, state->shared & online};
  }
  const KubeletSettings* const kubelet = static_kubelet(facts);
  if (kubelet == nullptr) return std::nullopt;
  const bool is_strict =
      kubelet->cpu_options.value.strict_cpu_reservation || facts.node.config.settings.workload_partitioning;
  const CpuSet all = is_strict ? online - facts.kubelet_reserves : online;
  return HandedOut{all, all};
}

// systemd does not manage the cpusets of cgroup v1.
std::string widen(const Facts& facts, const std::string& cgroup) {
  const Hierarchy& hierarchy = facts.node.hierarchy;
  const std::string all = facts.node.machine.online.str();
  if (hierarchy.is_v1()) return fmt::format("echo {} >{}\n", all, shell_word(hierarchy.path(Kind::kCpus, cgroup)));
  return fixes::set_limit(facts, cgroup, Controller::kCpuset, "cpuset.cpus", all, "AllowedCPUs=" + all);
}

// The CPUs that the pod's containers are to run on.
CpuSet needed_by(const SeenPod& pod, const HandedOut& handed_out) {
  const bool shares = pod.own_cpus.empty() || std::ranges::any_of(pod.containers, [&](const SeenContainer& one) {
                        return !one.name.empty() && (one.cpus.empty() || !pod.own_cpus.includes(one.cpus));
                      });
  return shares ? pod.own_cpus | handed_out.to_shared : pod.own_cpus;
}

// Nothing if it has none, or if its containers show that it has all that is `needed`. That saves a read for most pods.
Result<std::optional<CpuSet>> doubtful_cpuset_of(const Node& node, const SeenPod& pod, CpuSet needed) {
  for (const SeenContainer& container : pod.containers) needed = needed - container.effective;
  if (needed.empty()) return std::nullopt;
  Result<void> read_status;
  auto cpus = CgroupFiles{node.root, node.hierarchy, pod.cgroup, &read_status}.cpuset("cpuset.cpus");
  TRY(read_status);
  return cpus;
}

// What the pods cgroup has lost to partitions, but for those of its own containers.
CpuSet taken_from(const SeenCgroup& pods, const Facts& facts, const CpuSet& needed) {
  if (facts.node.hierarchy.is_v1() || !pods.effective) return {};
  CpuSet taken = needed - *pods.effective;
  if (!facts.pods) return taken;
  for (const SeenPod& pod : *facts.pods) {
    for (const SeenContainer& container : pod.containers) taken = taken - container.effective;
  }
  return taken;
}

}  // namespace

Verdict pods_cpuset_narrowed(const Facts& facts) {
  const std::optional<HandedOut> handed_out = handed_out_by_static_policy(facts);
  // StarlingX narrows it on purpose, and its kubelet knows that. During a migration the cpusets may still be ours.
  if (!handed_out || facts.is_starlingx || facts.migration.value_or(std::nullopt)) return {};
  const SeenCgroup& pods = TRY(seen(facts.layout))->named.front();
  const bool is_v1 = facts.node.hierarchy.is_v1();
  // On v2 a shared container merely stays off the reserved CPUs, which is why people narrow the cpuset.
  const CpuSet harmless = is_v1 ? CpuSet() : facts.kubelet_reserves;
  Diagnostic finding{.severity = is_v1 ? Severity::kError : Severity::kWarning};
  CpuSet lacking;
  const auto look_at = [&](const std::string& path, const CpuSet& cpus, const CpuSet& needed) {
    const CpuSet missing = needed - harmless - cpus;
    if (missing.empty()) return;
    lacking |= missing;
    finding.evidence.push_back(fmt::format("{} has cpuset.cpus {}", path, cpus.str()));
    finding.fix += widen(facts, path);
  };
  for (const auto& [path, cpus] : *TRY(seen(facts.pods_cpusets)))
    look_at(path, cpus, is_within(pods.name.path, path) ? handed_out->to_any : handed_out->to_shared);
  if (const CpuSet taken = taken_from(pods, facts, handed_out->to_any - harmless - lacking); !taken.empty()) {
    const std::map<std::string, CpuSet> partitions = TRY(read_host_partitions(facts));
    for (const auto& [path, cpus] : partitions) {
      if (!cpus.intersects(taken)) continue;
      lacking |= cpus & taken;
      finding.evidence.push_back(
          fmt::format("{} is a cpuset partition, and takes CPU {}", printable(path), cpus.str()));
      finding.fix +=
          comment("To keep this partition, add its CPUs to the kubelet's reservedSystemCPUs instead.") +
          fmt::format("echo member >{}\n",
                      shell_word(facts.node.hierarchy.folder(Controller::kCpuset, path) + "/cpuset.cpus.partition"));
    }
  }
  const bool is_pods_cgroup_short = !lacking.empty();
  for (const SeenPod& pod : facts.pods ? std::span(*facts.pods) : std::span<const SeenPod>()) {
    // A pod's cgroup on v1 keeps the copy of its parent's cpuset that it got when it was made.
    if (is_v1 && is_pods_cgroup_short) {
      finding.fix += widen(facts, pod.cgroup);
      continue;
    }
    const CpuSet needed = needed_by(pod, *handed_out) - harmless;
    if (const std::optional<CpuSet> cpus = TRY(doubtful_cpuset_of(facts.node, pod, needed)))
      look_at(pod.cgroup, *cpus, needed);
  }
  const Verdict lost = lost_cpus(facts);
  if (lacking.empty() || (lost && !lost->empty() && !lacking.intersects(facts.kubelet_reserves))) return {};
  if (pods.set_by_unit && pods.set_by_unit->contains(Kind::kCpus)) {
    const UnitLimit& limit = pods.set_by_unit->at(Kind::kCpus);
    finding.evidence.push_back(fmt::format("{} has {}", limit.file, limit.assignment));
  }
  finding.message = fmt::format("the static policy hands out CPU {}, which the cpuset of {} lacks: {}", lacking.str(),
                                is_pods_cgroup_short ? "the pods cgroup" : "a pod",
                                is_v1 ? "cgroup v1 refuses such a container's cpuset, so it does not start"
                                      : "such a container silently runs on fewer CPUs, or on those of others");
  finding.fix = comment("Also remove the AllowedCPUs= or the script that narrows it.") +
                comment("To keep pods off the reserved CPUs, give the kubelet strict-cpu-reservation instead.") +
                finding.fix;
  return Diagnostics{finding};
}

}  // namespace coreward::checks
