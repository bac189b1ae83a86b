#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "agent/diagnose/checks/culprits.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

std::string lift_limit(const Facts& facts, const std::string& path, Kind kind) {
  if (facts.decision && facts.decision->in_force.find(kind, path) != nullptr)
    return comment(
               "Reserve more, or enforce only the CPU: the -compressible item of enforceNodeAllocatable, or `enforce` "
               "in our TOML.") +
           "coreward config\n";
  const KindRow& file = facts.node.hierarchy.row(kind);
  const auto lift = [&](const char* property) {
    return fixes::set_limit(facts, path, file.controller, file.file, file.unlimited,
                            fmt::format("{}=infinity", property));
  };
  std::string fix = lift(file.property);
  // On cgroup v1 a unit may set its memory limit under either of two names.
  if (file.overridden_by != nullptr && lift(file.overridden_by) != fix) fix += lift(file.overridden_by);
  if (path.ends_with(".service")) fix += comment("To keep that after a reboot, leave out --runtime.");
  return fix;
}

// The finding has no fix yet. `stall` is the cgroup's memory pressure, where that tells of this limit.
std::optional<Diagnostic> shortage_at(const std::string& label, Kind kind, const Allowance& allowance,
                                      const Pressure& stall = {}) {
  if (!allowance.limit) return std::nullopt;
  const bool is_memory = kind == Kind::kMemory;
  const std::uint64_t used = allowance.used.value_or(0);
  std::vector<std::string> signs;
  if (allowance.is_near_limit())
    signs.push_back(is_memory ? fmt::format("it uses {} of {}", human_bytes(used), human_bytes(*allowance.limit))
                              : fmt::format("it has {} of {} tasks", used, *allowance.limit));
  if (allowance.refusals > 0)
    signs.push_back(is_memory ? fmt::format("it has run out of memory {}, and the kernel then kills",
                                            counted(allowance.refusals, "time"))
                              : fmt::format("its limit of {} has refused {}", counted(*allowance.limit, "task"),
                                            counted(allowance.refusals, "fork")));
  if (stall.reaches(kHighMemoryPressure))
    signs.push_back(fmt::format("it waits for memory {:.0f}% of the time", stall.last_10s));
  if (signs.empty()) return std::nullopt;
  // The counter is never reset, so with low use now it only tells of the past.
  const bool has_passed = signs.size() == 1 && allowance.refusals > 0 && used > 0 && used < *allowance.limit / 2;
  return Diagnostic{.message = fmt::format("{} {} near its {} limit: {}", label, has_passed ? "was" : "is",
                                           is_memory ? "memory" : "pids", signs[0]),
                    .severity = has_passed ? Severity::kInfo : Severity::kWarning,
                    .evidence = {signs.begin() + 1, signs.end()}};
}

// The pressure of these cgroups also rises when a container hits its own limit, so it does not count.
void check_limits_of_pods(const Facts& facts, const CgroupLoad& cgroup, Diagnostics& findings) {
  for (const Kind kind : {Kind::kMemory, Kind::kPids}) {
    std::optional<Diagnostic> finding =
        shortage_at(cgroup.path, kind, kind == Kind::kMemory ? cgroup.memory : cgroup.pids);
    if (!finding) continue;
    culprits::add_pods(facts, kind, finding->evidence);
    finding->fix = cgroup.path == facts.pods_cgroup.path ? fixes::restrain_pods(kind) + fixes::show_usage()
                                                         : lift_limit(facts, cgroup.path, kind);
    findings.push_back(*std::move(finding));
  }
}

void check_limits_of_host(const Facts& facts, const NodeLoad& load, const CgroupLoad& cgroup, Diagnostics& findings) {
  const std::string& path = cgroup.path;
  const bool is_vital = cgroup.holds_daemon || facts.named_cgroup(path) != nullptr;
  const auto look_at = [&](Kind kind, const Allowance& allowance, const Pressure& stall, const std::string& fix) {
    // Other units may be meant to live at their limits, so they count only while they come to harm there.
    if (!is_vital && !(allowance.is_near_limit() && allowance.refusals > 0)) return;
    std::optional<Diagnostic> finding = shortage_at(path, kind, allowance, stall);
    if (!finding) return;
    culprits::add_host(load, kind, finding->evidence, path);
    finding->fix = fix;
    findings.push_back(*std::move(finding));
  };
  // The kernel holds a cgroup at memory.high, so a stall is then no sign of a higher memory.max.
  const bool is_held_lower = cgroup.memory_high.value_or(kUnlimited) < cgroup.memory.limit.value_or(kUnlimited);
  look_at(Kind::kMemory, cgroup.memory, is_held_lower ? Pressure() : cgroup.stall_at(cgroup.memory.limit),
          lift_limit(facts, path, Kind::kMemory));
  if (is_held_lower)
    look_at(Kind::kMemory, {.limit = cgroup.memory_high, .used = cgroup.memory.used},
            cgroup.stall_at(cgroup.memory_high),
            fixes::set_limit(facts, path, Controller::kMemory, "memory.high", "max", "MemoryHigh=infinity"));
  look_at(Kind::kPids, cgroup.pids, {}, lift_limit(facts, path, Kind::kPids));
  if (!cgroup.holds_daemon || !cgroup.quota.throttles_often()) return;
  const QuotaFile file = quota_file_for(facts.node.hierarchy.version());
  findings.push_back(
      {.message = fmt::format("{} is near its CPU limit: a quota of {}m has throttled it in {} of {} periods", path,
                              cgroup.quota.milli.value_or(0), cgroup.quota.throttled.value_or(0),
                              cgroup.quota.periods.value_or(0)),
       .fix = fixes::set_limit(facts, path, Controller::kCpu, file.name, file.unlimited, "CPUQuota=")});
}

// Kubernetes limits only a pod's pids. A lower limit on a container comes from the runtime or from systemd.
void check_limits_of_containers(const Facts& facts, const SeenPod& pod, Diagnostics& findings) {
  for (const SeenContainer& container : pod.containers) {
    const Allowance& pids = container.pids;
    if (!pids.is_near_limit() || pids.refusals == 0 || pids.limit >= pod.footprint.pids.limit.value_or(kUnlimited))
      continue;
    std::optional<Diagnostic> finding = shortage_at(pod.label(container), Kind::kPids, pids);
    if (!finding) continue;
    finding->fix =
        comment("The limit is not the kubelet's: see systemd's DefaultTasksMax, or the runtime's pids limit.") +
        comment("This lifts it until the container restarts:") + lift_limit(facts, container.cgroup, Kind::kPids);
    if (container.subgroup) finding->fix += lift_limit(facts, *container.subgroup, Kind::kPids);
    findings.push_back(*std::move(finding));
  }
}

Result<void> use_is_known(const CgroupLoad& cgroup) {
  if ((cgroup.memory.limit && !cgroup.memory.used) || (cgroup.pids.limit && !cgroup.pids.used))
    return system_failure("the kernel does not tell what " + cgroup.path + " uses");
  return {};
}

}  // namespace

Verdict near_limit(const Facts& facts) {
  const NodeLoad& load = *TRY(seen(facts.load));
  Diagnostics findings;
  check_limits_of_pods(facts, load.pods, findings);
  for (const auto& [path, cgroup] : load.above_pods) check_limits_of_pods(facts, cgroup, findings);
  for (const auto& [path, cgroup] : load.host) check_limits_of_host(facts, load, cgroup, findings);
  if (facts.pods) {
    for (const SeenPod& pod : *facts.pods) check_limits_of_containers(facts, pod, findings);
  }
  if (!findings.empty()) return findings;
  TRY(load.is_legible());
  TRY(use_is_known(load.pods));
  for (const auto& [path, cgroup] : load.host) TRY(use_is_known(cgroup));
  return passes_if_known(facts.pods_are_legible());
}

}  // namespace coreward::checks
