#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "cgroupfs/cgroup_files.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

// Both averages must be high, so that neither a short burst nor a load that has ended counts.
bool is_high(const std::optional<Pressure>& pressure, double percent) {
  return pressure && pressure->last_10s >= percent && pressure->last_60s >= percent / 2;
}

std::string raise_limit(const Facts& facts, const SeenCgroup& cgroup, Kind limit) {
  if (cgroup.role == Role::kPods)
    return comment("Move pods away, or reserve less. This shows the arithmetic:") + "coreward plan\n";
  if (facts.decision && facts.decision->in_force.find(limit, cgroup.name.path) != nullptr)
    return comment(
               "Reserve more, or enforce only the CPU: the -compressible item of enforceNodeAllocatable, or `enforce` "
               "in our TOML.") +
           "coreward config\n";
  const KindRow& file = row_of(limit, facts.node.hierarchy.version());
  return fixes::set_limit(facts, cgroup.name.path, file.controller, file.file, file.unlimited,
                          fmt::format("{}=infinity", file.property));
}

std::vector<std::string> signs_of_shortage(const SeenCgroup& cgroup, Kind limit, std::uint64_t used) {
  const std::uint64_t most = cgroup.limits.at(limit);
  std::vector<std::string> signs;
  if (used >= most - most / 10)
    signs.push_back(limit == Kind::kMemory ? fmt::format("it uses {} of {}", human_bytes(used), human_bytes(most))
                                           : fmt::format("it has {} of {} tasks", used, most));
  if (limit != Kind::kMemory) return signs;
  if (cgroup.out_of_memory > 0)
    signs.push_back(
        fmt::format("it has run out of memory {}, and the kernel then kills", counted(cgroup.out_of_memory, "time")));
  // The pods cgroup's pressure also rises when a container hits its own limit, which is no shortage of the node's.
  if (cgroup.role != Role::kPods && is_high(cgroup.memory_pressure, 10))
    signs.push_back(fmt::format("it waits for memory {:.0f}% of the time", cgroup.memory_pressure->last_10s));
  return signs;
}

}  // namespace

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

Verdict reserved_overloaded(const Facts& facts) {
  const CpuSet& reserved = facts.pools.reserved;
  std::vector<std::string> evidence;
  if (facts.placement && facts.placement->infrastructure_milli() > reserved.size() * std::int64_t{1000})
    evidence.push_back(fmt::format("infrastructure pods request {}m of {}m", facts.placement->infrastructure_milli(),
                                   reserved.size() * 1000));
  bool lacks_pressure = false;
  for (const SeenCgroup& cgroup : TRY(seen(facts.layout))->named) {
    if (cgroup.role == Role::kPods || !cgroup.exists || cgroup.name.unit == "user.slice" ||
        (reserved.empty() && cgroup.origin.empty()))
      continue;
    lacks_pressure = lacks_pressure || !cgroup.cpu_pressure;
    if (is_high(cgroup.cpu_pressure, 40))
      evidence.push_back(
          fmt::format("{} waits for a CPU {:.0f}% of the time", cgroup.name.path, cgroup.cpu_pressure->last_10s));
  }
  if (evidence.empty() && !lacks_pressure) return {};
  if (evidence.empty()) return system_failure("the kernel reports no CPU pressure, which takes cgroup v2 and psi=1");
  return Diagnostics{
      {.message =
           fmt::format("what is reserved{} is too little for the host; the kubelet's probes and heartbeats may be late",
                       reserved.empty() ? "" : ", CPU " + reserved.str() + ","),
       .evidence = evidence,
       .fix = comment("Reserve another core, or stop what is busy there. This shows who that is:") +
              "systemd-cgtop --order=cpu --iterations=2 --batch\n"}};
}

Verdict near_limit(const Facts& facts) {
  Diagnostics findings;
  Verdict if_none_found;
  for (const SeenCgroup& cgroup : TRY(seen(facts.layout))->named) {
    if (!cgroup.is_legible) if_none_found = Failure(cgroup.is_legible.error());
    for (const Kind limit : {Kind::kMemory, Kind::kPids}) {
      if (!cgroup.limits.contains(limit)) continue;
      const bool is_measured = cgroup.in_use.contains(limit);
      if (!is_measured) if_none_found = system_failure("the kernel does not tell what " + cgroup.name.path + " uses");
      const std::uint64_t used = is_measured ? cgroup.in_use.at(limit) : 0;
      const std::vector<std::string> signs = signs_of_shortage(cgroup, limit, used);
      if (signs.empty()) continue;
      // The OOM counter is never reset, so with low use now it only tells of the past.
      const bool has_passed =
          signs.size() == 1 && cgroup.out_of_memory > 0 && used > 0 && used < cgroup.limits.at(limit) / 2;
      findings.push_back(
          {.message = fmt::format("{} {} near its {} limit: {}", cgroup.name.path, has_passed ? "was" : "is",
                                  limit == Kind::kMemory ? "memory" : "pids", signs[0]),
           .severity = has_passed ? Severity::kInfo : Severity::kWarning,
           .evidence = {signs.begin() + 1, signs.end()},
           .fix = raise_limit(facts, cgroup, limit)});
    }
  }
  return findings.empty() ? if_none_found : findings;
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
