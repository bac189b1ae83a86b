#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "cgroupfs/cgroup_files.h"
#include "topology/base/text.h"

namespace coreward::checks {

Verdict throttled_exclusive(const Facts& facts) {
  TRY(facts.owners_are_known);
  const QuotaFile file = quota_file_for(facts.node.hierarchy.version());
  Diagnostics findings;
  for (const SeenPod& pod : *TRY(seen(facts.pods))) {
    Diagnostic finding{.severity = Severity::kInfo};
    const auto look_at = [&](const std::string& label, const std::string& cgroup, const Quota& quota) {
      if (!quota.milli) return;
      if (quota.throttled > 0U) finding.severity = Severity::kWarning;
      finding.evidence.push_back(fmt::format("{} has a quota of {}m", label, *quota.milli));
      if (quota.throttled && quota.periods)
        finding.evidence.back() +=
            fmt::format(", and was throttled in {} of {} periods", *quota.throttled, *quota.periods);
      // cgroup v1 refuses a quota above the parent's, so the pod's quota is lifted before its containers'.
      finding.fix.insert(0, fixes::set_limit(facts, cgroup, Controller::kCpu, file.name, file.unlimited, "CPUQuota="));
    };
    if (std::ranges::none_of(pod.containers, &SeenContainer::has_own_cpus)) continue;
    for (const SeenContainer& container : pod.containers) {
      if (!container.has_own_cpus) continue;
      if (container.subgroup && container.quota.milli)
        finding.fix.insert(
            0, fixes::set_limit(facts, *container.subgroup, Controller::kCpu, file.name, file.unlimited, "CPUQuota="));
      look_at(pod.label(container), container.cgroup, container.quota);
    }
    look_at("the pod", pod.cgroup, pod.quota);
    if (finding.evidence.empty()) continue;
    finding.message = fmt::format("{} has CPUs of its own, and yet a quota {} it", pod.label(),
                                  finding.severity == Severity::kWarning ? "throttles" : "can throttle");
    finding.fix.insert(0, comment("This lasts until the pod restarts. Placement, and the static policy from 1.33, lift "
                                  "the quota themselves."));
    findings.push_back(std::move(finding));
  }
  if (findings.empty()) TRY(facts.pods_are_legible());
  return findings;
}

// The pods' weight grows with the machine, and system.slice keeps systemd's default.
Verdict host_outweighed(const Facts& facts) {
  const std::vector<SeenCgroup>& named = TRY(seen(facts.layout))->named;
  TRY(seen(facts.items));
  const SeenCgroup& pods = named.front();
  const auto host = std::ranges::find_if(named, [](const SeenCgroup& one) { return one.name.unit == "system.slice"; });
  TRY(pods.is_legible);
  if (host == named.end()) return {};
  TRY(host->is_legible);
  if (!host->limits.contains(Kind::kCpuWeight) || !pods.limits.contains(Kind::kCpuWeight)) return {};
  const CpuSet& online = facts.node.machine.online;
  const KindRow& file = row_of(Kind::kCpuWeight, facts.node.hierarchy.version());
  const std::int64_t reserved = online.size() * std::int64_t{1000} - facts.decision->in_force.allocatable.cpu_milli -
                                facts.pools.isolated.size() * std::int64_t{1000};
  const std::uint64_t due = file.weight_of_milli(reserved);
  const std::uint64_t weight = host->limits.at(Kind::kCpuWeight);
  if (weight != file.initial || due < 2 * weight || !pods.effective.value_or(online).includes(facts.pools.reserved))
    return {};
  return Diagnostics{
      {.message = fmt::format(
           "{}m is reserved, but under load system.slice gets far less: its weight is {}, against {} for the pods",
           reserved, weight, pods.limits.at(Kind::kCpuWeight)),
       .severity = Severity::kInfo,
       .fix = fixes::set_limit(facts, host->name.path, file.controller, file.file, std::to_string(due),
                               fmt::format("{}={}", file.property, due))}};
}

}  // namespace coreward::checks
