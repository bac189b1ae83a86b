#include "agent/doctor/doctor.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fmt/core.h>

#include "agent/doctor/checks.h"
#include "agent/doctor/fixes.h"

namespace coreward {
namespace {

using checks::Verdict;

constexpr std::size_t kMostEvidence = 20;

Verdict configuration_broken(const Facts& facts) {
  Findings findings;
  for (const Error& fault : facts.faults) {
    if (fault.error_number == EACCES) return Failure(fault);
    findings.push_back(
        {Severity::kError,
         fault.message,
         {},
         fixes::comment("Correct it as the message says. This shows each setting's origin:") + "coreward config\n"});
  }
  return findings;
}

struct Check {
  std::string_view id;
  Verdict (*run)(const Facts&);
};

constexpr std::array kChecks{
    Check{"configuration-broken", configuration_broken},
    Check{"cpu-manager-checksum", checks::cpu_manager_checksum},
    Check{"stale-cpu-manager-state", checks::stale_cpu_manager_state},
    Check{"leaked-init-cpus", checks::leaked_init_cpus},
    Check{"double-booked-cpus", checks::double_booked_cpus},
    Check{"missing-controller", checks::missing_controller},
    Check{"missing-reserved-cgroup", checks::missing_reserved_cgroup},
    Check{"cgroup-name", checks::cgroup_name},
    Check{"driver-mismatch", checks::driver_mismatch},
    Check{"duplicate-pods-cgroup", checks::duplicate_pods_cgroup},
    Check{"duplicate-cgroup-mounts", checks::duplicate_cgroup_mounts},
    Check{"drift", checks::drift},
    Check{"systemd-disagrees", checks::systemd_disagrees},
    Check{"isolated-in-shared-pool", checks::isolated_in_shared_pool},
    Check{"ignore-isolcpus", checks::ignore_isolcpus},
    Check{"split-core", checks::split_core},
    Check{"uneven-cores", checks::uneven_cores},
    Check{"numa-misaligned", checks::numa_misaligned},
    Check{"pods-on-reserved-cpus", checks::pods_on_reserved_cpus},
    Check{"lost-cpus", checks::lost_cpus},
    Check{"unplaced-containers", checks::unplaced_containers},
    Check{"intruder", checks::intruder},
    Check{"irq-on-pinned-cpu", checks::irq_on_pinned_cpu},
    Check{"inherited-affinity", checks::inherited_affinity},
    Check{"throttled-exclusive", checks::throttled_exclusive},
    Check{"reserved-overloaded", checks::reserved_overloaded},
    Check{"near-limit", checks::near_limit},
    Check{"host-outweighed", checks::host_outweighed},
};

// Planning has checks of its own. Their warnings are findings too.
struct Advice {
  std::string_view id;
  const char* fix;
};

constexpr const char* kRenderKubelet =
    "# This prints the kubelet's drop-in, and how to put it into use:\ncoreward render kubelet\n";
constexpr const char* kShowConfig =
    "# Change the setting that the message names. This shows each one's origin:\ncoreward config\n";
constexpr const char* kShowStatus = "# This lists each container's CPUs:\ncoreward status\n";
constexpr std::array kAdvice{
    Advice{"allocatable-exceeds-pools", kRenderKubelet},
    Advice{"differs-from-kubelet", kRenderKubelet},
    Advice{"reserved-sources-differ", kRenderKubelet},
    Advice{"placement-inactive", "# Remove the cause that the message names, then:\nsystemctl restart coreward\n"},
    Advice{"exclusive-short", kShowStatus},
    Advice{"isolated-unused", kShowStatus},
    Advice{"shared-pool-empty", kShowStatus},
    Advice{"state-unusable", "coreward apply\n"},
    Advice{"driver-mismatch", kShowConfig},
    Advice{"nothing-to-enforce", kShowConfig},
};

// Only those that the plan misses: others may be offline on purpose.
std::optional<CpuSet> offline_cpus_behind(const Facts& facts, const Warning& warning) {
  const Machine& machine = facts.node.machine;
  const auto& kubelet = facts.node.config.settings.kubelet;
  const CpuSet offline = machine.present - machine.online;
  if (warning.id == "reserved-offline") return offline & facts.division.wanted;
  const CpuSet counted = facts.decision ? offline & facts.decision->in_force.baseline.cpus : CpuSet();
  if (warning.id == "shared-offline") return counted - machine.kernel_isolated;
  if (warning.id == "allocatable-exceeds-pools" && !counted.empty()) return counted;
  if (warning.id == "kubelet-reserved-not-online" && kubelet && kubelet->reserved_cpus)
    return offline & kubelet->reserved_cpus->value;
  return std::nullopt;
}

Finding finding_for(const Facts& facts, const Warning& warning) {
  if (const std::optional<CpuSet> offline = offline_cpus_behind(facts, warning)) {
    std::string fix;
    for (const int cpu : *offline) fix += fmt::format("echo 1 >/sys/devices/system/cpu/cpu{}/online\n", cpu);
    return {warning.id.starts_with("kubelet") ? Severity::kError : Severity::kWarning,
            warning.message,
            {},
            fix.empty() ? kShowConfig : fix,
            warning.id};
  }
  // Without a reserved pool the drop-in would list no CPU.
  if (warning.id == "allocatable-exceeds-pools" && facts.division.wanted.empty() &&
      !facts.division.pools.isolated.empty())
    return {Severity::kWarning, warning.message, {}, fixes::confine_to_pools(facts) + kRenderKubelet, warning.id};
  const auto* const advice =
      std::find_if(kAdvice.begin(), kAdvice.end(), [&](const Advice& one) { return one.id == warning.id; });
  if (advice != kAdvice.end()) return {Severity::kWarning, warning.message, {}, advice->fix, warning.id};
  return {Severity::kInfo,
          warning.message,
          {},
          warning.id == "kubelet-pending" ? fixes::restart_kubelet(facts) : kShowConfig,
          warning.id};
}

void tidy(Finding& finding) {
  if (finding.fix.ends_with('\n')) finding.fix.pop_back();
  if (finding.evidence.size() <= kMostEvidence) return;
  const std::size_t more = finding.evidence.size() - kMostEvidence;
  finding.evidence.resize(kMostEvidence);
  finding.evidence.push_back(fmt::format("and {} more", more));
}

}  // namespace

Diagnosis diagnose(const Facts& facts) {
  Diagnosis diagnosis;
  Findings& findings = diagnosis.findings;
  std::map<std::string, std::string> blind;  // the checks, by what they could not see
  const auto note = [&](std::string_view id, const Verdict& verdict) {
    diagnosis.checks.push_back({id, !verdict ? "not-checked" : verdict->empty() ? "passed" : "found"});
    if (!verdict) {
      std::string& ids = blind[verdict.error().message];
      ids.append(ids.empty() ? "" : ", ").append(id);
    }
    for (Finding& finding : verdict.value_or(Findings())) {
      finding.id = id;
      findings.push_back(std::move(finding));
    }
  };
  for (const Check& check : kChecks) note(check.id, check.run(facts));

  Findings overpromises;
  for (const Warning& warning : facts.warnings)
    (warning.id == kAdvice[0].id ? overpromises : findings).push_back(finding_for(facts, warning));
  note(kAdvice[0].id, facts.decision ? Verdict(overpromises) : Failure(facts.items.error()));

  for (const auto& [cause, ids] : blind) {
    findings.push_back({Severity::kInfo,
                        fmt::format("could not check {}: {}", ids, cause),
                        {},
                        fixes::comment("Remove that cause; run as root on the node, or on a snapshot that root made.") +
                            "coreward doctor\n",
                        "not-checked"});
  }
  std::for_each(findings.begin(), findings.end(), tidy);
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.severity > b.severity; });
  return diagnosis;
}

}  // namespace coreward
