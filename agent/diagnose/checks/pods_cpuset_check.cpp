#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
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
  for (const auto& [path, cpus] : *TRY(seen(facts.pods_cpusets))) {
    const bool is_qos = !is_within(pods.name.path, path);
    const CpuSet missing = (is_qos ? handed_out->to_shared : handed_out->to_any) - harmless - cpus;
    if (missing.empty()) continue;
    lacking |= missing;
    finding.evidence.push_back(fmt::format("{} has cpuset.cpus {}", path, cpus.str()));
    finding.fix += widen(facts, path);
  }
  const Verdict lost = lost_cpus(facts);
  if (lacking.empty() || (lost && !lost->empty() && !lacking.intersects(facts.kubelet_reserves))) return {};
  if (pods.set_by_unit && pods.set_by_unit->contains(Kind::kCpus)) {
    const UnitLimit& limit = pods.set_by_unit->at(Kind::kCpus);
    finding.evidence.push_back(fmt::format("{} has {}", limit.file, limit.assignment));
  }
  finding.message =
      fmt::format("the static policy hands out CPU {}, which the cpuset of the pods cgroup lacks: {}", lacking.str(),
                  is_v1 ? "cgroup v1 refuses such a container's cpuset, so it does not start"
                        : "such a container silently runs on fewer CPUs, or on those of others");
  finding.fix = comment("Also remove the AllowedCPUs= or the script that narrows it.") +
                comment("To keep pods off the reserved CPUs, give the kubelet strict-cpu-reservation instead.") +
                finding.fix;
  // A pod's cgroup on v1 keeps the copy of its parent's cpuset that it got when it was made.
  if (is_v1 && facts.pods) {
    for (const SeenPod& pod : *facts.pods) finding.fix += widen(facts, pod.cgroup);
  }
  return Diagnostics{finding};
}

}  // namespace coreward::checks
