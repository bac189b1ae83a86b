#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "agent/diagnose/checks/culprits.h"
#include "agent/diagnose/checks/subjects.h"
#include "policy/plan/budget.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

constexpr std::uint64_t kMebibyte = 1 << 20;
constexpr double kHighCpuPressure = 40;

// Whether the test holds for the cgroup, for one above it or for one below it.
template <class Test>
bool any_relative(const NodeLoad& load, const std::string& path, Test test) {
  return std::ranges::any_of(load.host, [&](const auto& other) {
    return (is_within(path, other.first) || is_within(other.first, path)) && test(other.second);
  });
}

// Whether the node is lost when this cgroup has to wait.
bool must_not_wait(const Facts& facts, const CgroupLoad& cgroup) {
  return cgroup.holds_daemon || (facts.named_cgroup(cgroup.path) != nullptr && cgroup.path != "/user.slice");
}

bool stalls_at_own_limit(const CgroupLoad& cgroup) {
  return cgroup.stall_at(cgroup.memory.limit).reaches(kHighMemoryPressure) ||
         cgroup.stall_at(cgroup.memory_high).reaches(kHighMemoryPressure);
}

// The machine's own pressure is no sign, because a pod at its own limit raises that too.
std::vector<std::string> signs_of_full_memory(const Facts& facts, const NodeLoad& load) {
  std::vector<std::string> signs;
  const std::uint64_t total = facts.node.machine.memory_bytes.value_or(0);
  const std::optional<std::uint64_t> available = load.meminfo_bytes("MemAvailable:");
  if (available && *available < std::min(total / 20, 512 * kMebibyte))
    signs.push_back(fmt::format("{} of {} is available", human_bytes(*available), human_bytes(total)));
  for (const auto& [path, cgroup] : load.host) {
    const Pressure stall = cgroup.memory_pressure.value_or(Pressure());
    if (stall.reaches(kHighMemoryPressure) && must_not_wait(facts, cgroup) &&
        !any_relative(load, path, stalls_at_own_limit))
      signs.push_back(fmt::format("{} waits for memory {:.0f}% of the time", path, stall.last_10s));
  }
  return signs;
}

void add_oom_kills(const Facts& facts, const NodeLoad& load, std::vector<std::string>& signs) {
  const auto add = [&](const CgroupLoad& cgroup) {
    signs.push_back(fmt::format("the OOM killer has struck {} in {}", counted(cgroup.oom_kills, "time"), cgroup.path));
  };
  for (const auto& [path, cgroup] : load.host) {
    const auto explains = [&victim = path](const CgroupLoad& other) {
      return other.memory.limit && is_within(victim, other.path);
    };
    if (cgroup.oom_kills > 0 && !any_relative(load, path, explains)) add(cgroup);
  }
  // cgroup v1 does not tell whether a limit or the machine ran out.
  if (load.pods.oom_kills > 0 && !facts.node.hierarchy.is_v1()) add(load.pods);
}

std::string host_against_reservation(const Facts& facts, std::uint64_t need) {
  const std::uint64_t reserved = facts.reserved_memory_bytes();
  return fmt::format("the host needs {} of memory, and {} is reserved", human_bytes(need),
                     reserved > 0 ? human_bytes(reserved) : "none");
}

std::string reserve_memory(std::uint64_t need) {
  return comment(
             fmt::format("Unless a daemon leaks, raise the memory of systemReserved and kubeReserved to {}Mi or more "
                         "in all.",
                         (need + kMebibyte - 1) / kMebibyte)) +
         comment("Drain the node first, since a kubelet that restarts ends the pods that no longer fit.");
}

// Adds who has the memory, and what to do about it.
void blame_for_memory(const Facts& facts, const NodeLoad& load, Diagnostic& finding) {
  const std::uint64_t total = facts.node.machine.memory_bytes.value_or(0);
  const std::uint64_t huge = std::max(facts.node.machine.huge_page_bytes(), load.meminfo_bytes("Hugetlb:").value_or(0));
  std::uint64_t need = load.used_by_host(Kind::kMemory).value_or(0);
  // Some of the kernel's memory is charged to no cgroup, and shows only as what is missing from the total.
  if (const auto available = load.meminfo_bytes("MemAvailable:"); available && load.pods.memory.used)
    need = std::max(need, total - std::min(total, *available + huge + *load.pods.memory.used));
  std::vector<std::string>& evidence = finding.evidence;
  if (need > 0 && facts.kubelet_is_known) evidence.push_back(host_against_reservation(facts, need));
  culprits::add_host(load, Kind::kMemory, evidence);
  for (const auto& [key, holder] :
       {std::pair("SUnreclaim:", "the kernel's slab"), {"Shmem:", "tmpfs and shared memory"}}) {
    if (const std::uint64_t bytes = load.meminfo_bytes(key).value_or(0); bytes > total / 10)
      evidence.push_back(fmt::format("{} is in {}, and cannot be dropped", human_bytes(bytes), holder));
  }
  if (load.pods.memory.used)
    evidence.push_back(fmt::format("the pods use {} of {}", human_bytes(*load.pods.memory.used),
                                   human_bytes(load.pods.memory.limit.value_or(total))));
  culprits::add_pods(facts, Kind::kMemory, evidence);

  const std::uint64_t reserved = facts.reserved_memory_bytes();
  if (need > reserved) finding.fix = reserve_memory(need);
  if (huge > 0 && huge + need > reserved) {
    evidence.push_back(
        fmt::format("{} is in huge pages, which the kubelet does not take off the pods' limit", human_bytes(huge)));
    finding.fix +=
        comment("Keep fewer huge pages, or add their size to the reservation, which lowers allocatable too.");
  }
  if (const auto& kubelet = facts.node.config.settings.kubelet; kubelet && !kubelet->enforce_pods.value)
    finding.fix += comment("Add pods to enforceNodeAllocatable, or no reservation limits them.");
  finding.fix += fixes::restrain_pods(Kind::kMemory) + fixes::show_usage();
}

}  // namespace

Verdict host_short_of_memory(const Facts& facts) {
  const NodeLoad& load = *TRY(seen(facts.load));
  std::vector<std::string> signs = signs_of_full_memory(facts, load);
  // The counters of kills are never reset, so alone they only tell of the past.
  const bool has_passed = signs.empty();
  add_oom_kills(facts, load, signs);
  if (signs.empty()) return load.meminfo ? passes_if_known(load.is_legible()) : Failure(load.meminfo.error());
  Diagnostic finding{.message = fmt::format("the host {} short of memory: {}", has_passed ? "was" : "is", signs[0]),
                     .severity = has_passed ? Severity::kInfo : Severity::kWarning,
                     .evidence = {signs.begin() + 1, signs.end()}};
  blame_for_memory(facts, load, finding);
  return Diagnostics{finding};
}

// The kubelet evicts before the pods reach their limit, so the host may also use the eviction threshold.
Verdict reservation_exceeded(const Facts& facts) {
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  if (!kubelet || !subjects::memory_reservation(facts)) return {};
  const NodeLoad& load = *TRY(seen(facts.load));
  TRY(load.is_legible());
  const std::optional<std::uint64_t> need = load.used_by_host(Kind::kMemory);
  if (!need) return system_failure("the kernel does not tell how much memory the host's cgroups use");
  const Quantity room = required_reserved_memory(*kubelet, facts.node.machine.memory_bytes.value_or(0));
  if (*need <= static_cast<std::uint64_t>(room.value())) return {};
  Diagnostic finding{
      .message = host_against_reservation(facts, *need) + ", so the machine fills before the pods reach their limit",
      .fix = reserve_memory(*need) + fixes::show_usage()};
  culprits::add_host(load, Kind::kMemory, finding.evidence);
  return Diagnostics{finding};
}

Verdict host_short_of_pids(const Facts& facts) {
  const NodeLoad& load = *TRY(seen(facts.load));
  const Machine& machine = facts.node.machine;
  if (!machine.pid_limit && !machine.unreadable_capacity.empty()) return system_failure(machine.unreadable_capacity);
  const std::uint64_t in_pods = load.pods.pids.used.value_or(0);
  const std::uint64_t used = std::max(load.threads, in_pods + load.used_by_host(Kind::kPids).value_or(0));
  if (!Allowance{.limit = machine.pid_limit, .used = used}.is_near_limit()) return passes_if_known(load.is_legible());
  Diagnostic finding{.message = fmt::format("the host is short of process ids: {} of {} are in use, {} of them by pods",
                                            used, machine.pid_limit.value_or(0), in_pods)};
  if (in_pods > used / 10) {
    culprits::add_pods(facts, Kind::kPids, finding.evidence);
    finding.fix += fixes::restrain_pods(Kind::kPids);
  }
  if (used - in_pods > used / 10) {
    culprits::add_host(load, Kind::kPids, finding.evidence);
    finding.fix += comment("Restart the unit that leaks tasks, and give it a TasksMax.");
  }
  finding.fix += comment("If all those tasks are wanted, raise the lower of these two:") +
                 "sysctl kernel.pid_max kernel.threads-max\n";
  return Diagnostics{finding};
}

Verdict reserved_overloaded(const Facts& facts) {
  const NodeLoad& load = *TRY(seen(facts.load));
  if (!subjects::reservation_or_kubelet(facts)) return {};
  const CpuSet& reserved = facts.pools.reserved;
  std::vector<std::string> evidence;
  if (facts.placement && facts.placement->infrastructure_milli() > reserved.size() * std::int64_t{1000})
    evidence.push_back(fmt::format("infrastructure pods request {}m of {}m", facts.placement->infrastructure_milli(),
                                   reserved.size() * 1000));
  bool has_daemons = false;
  bool has_pressure = false;
  for (const auto& [path, cgroup] : load.host) {
    if (!must_not_wait(facts, cgroup)) continue;
    has_daemons = true;
    has_pressure = has_pressure || cgroup.cpu_pressure;
    // A unit that its own quota throttles also counts as waiting, and so does its slice.
    const Pressure wait = cgroup.cpu_pressure.value_or(Pressure());
    if (wait.reaches(kHighCpuPressure) &&
        !any_relative(load, path, [](const CgroupLoad& other) { return other.quota.throttles_often(); }))
      evidence.push_back(fmt::format("{} waits for a CPU {:.0f}% of the time", path, wait.last_10s));
  }
  if (evidence.empty() && (has_pressure || !has_daemons)) return {};
  if (evidence.empty()) return system_failure("the kernel reports no CPU pressure, which takes cgroup v2 and psi=1");
  culprits::add_host(load, Kind::kCpuWeight, evidence);
  culprits::add_pods(facts, Kind::kCpuWeight, evidence);
  const bool has_pool = !reserved.empty();
  return Diagnostics{
      {.message = (has_pool ? "what is reserved, CPU " + reserved.str() + ", is too little for the host"
                            : std::string("the host gets too little of the CPUs that it shares with the pods")) +
                  "; the kubelet's probes and heartbeats may be late",
       .evidence = evidence,
       .fix =
           comment(has_pool ? "Reserve another core, or stop what is busy there. This shows who that is:"
                            : "Reserve CPUs for the host, as coreward init proposes, or limit what is busy. This shows "
                              "who that is:") +
           "systemd-cgtop --order=cpu --iterations=2 --batch\n"}};
}

Verdict no_memory_eviction(const Facts& facts) {
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  if (!kubelet) return {};
  const Setting<EvictionThreshold>& threshold = kubelet->memory_eviction;
  // With --experimental-allocatable-ignore-eviction the threshold reads as 0, and the kubelet evicts all the same.
  if (threshold.value != EvictionThreshold() || has_part(threshold.origin, "allocatable-ignore-eviction")) return {};
  return Diagnostics{
      {.message = fmt::format("the kubelet has no hard eviction threshold for memory.available ({}), so the machine "
                              "can fill before it evicts a pod",
                              threshold.origin),
       .severity = Severity::kInfo,
       .evidence =
           {"a threshold for any other signal drops the default of 100Mi, unless mergeDefaultEvictionSettings is "
            "true"},
       .fix = comment("Add memory.available to evictionHard. That lowers allocatable, so drain a full node first.") +
              fixes::show_config()}};
}

}  // namespace coreward::checks
