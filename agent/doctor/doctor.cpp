#include "agent/doctor/doctor.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fmt/core.h>

#include "agent/doctor/checks.h"
#include "agent/doctor/fixes.h"
#include "topology/base/text.h"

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

// What must be known for a check's silence to mean that all is well. Each includes those before it.
enum class Needs { kNothing, kKubelet, kPools, kOwners };

Result<void> is_known(const Facts& facts, Needs needs) {
  if (needs >= Needs::kKubelet) TRY(facts.kubelet_is_known);
  if (needs >= Needs::kPools && !facts.decision) return Failure(facts.items.error());
  return needs >= Needs::kOwners ? facts.owners_are_known : Result<void>();
}

struct Check {
  std::string_view id;
  Verdict (*run)(const Facts&);
  Needs needs = Needs::kNothing;
};

constexpr std::array kChecks{
    Check{"configuration-broken", configuration_broken},
    Check{"cpu-manager-checksum", checks::cpu_manager_checksum},
    Check{"stale-cpu-manager-state", checks::stale_cpu_manager_state, Needs::kKubelet},
    Check{"leaked-init-cpus", checks::leaked_init_cpus, Needs::kKubelet},
    Check{"double-booked-cpus", checks::double_booked_cpus, Needs::kKubelet},
    Check{"reserved-memory-mismatch", checks::reserved_memory_mismatch, Needs::kKubelet},
    Check{"stale-memory-manager-state", checks::stale_memory_manager_state, Needs::kKubelet},
    Check{"cgroup-v1-refused", checks::cgroup_v1_refused},
    Check{"missing-controller", checks::missing_controller},
    Check{"missing-reserved-cgroup", checks::missing_reserved_cgroup},
    Check{"cgroup-name", checks::cgroup_name},
    Check{"driver-mismatch", checks::driver_mismatch},
    Check{"duplicate-pods-cgroup", checks::duplicate_pods_cgroup},
    Check{"duplicate-cgroup-mounts", checks::duplicate_cgroup_mounts},
    Check{"drift", checks::drift, Needs::kKubelet},
    Check{"systemd-disagrees", checks::systemd_disagrees},
    Check{"isolated-in-shared-pool", checks::isolated_in_shared_pool, Needs::kPools},
    Check{"ignore-isolcpus", checks::ignore_isolcpus},
    Check{"split-core", checks::split_core, Needs::kOwners},
    Check{"uneven-cores", checks::uneven_cores},
    Check{"numa-misaligned", checks::numa_misaligned},
    Check{"pods-on-reserved-cpus", checks::pods_on_reserved_cpus, Needs::kPools},
    Check{"lost-cpus", checks::lost_cpus, Needs::kPools},
    Check{"unplaced-containers", checks::unplaced_containers, Needs::kPools},
    Check{"invalid-partition", checks::invalid_partition},
    Check{"intruder", checks::intruder, Needs::kOwners},
    Check{"irq-on-pinned-cpu", checks::irq_on_pinned_cpu, Needs::kOwners},
    Check{"inherited-affinity", checks::inherited_affinity},
    Check{"throttled-exclusive", checks::throttled_exclusive},
    Check{"reserved-overloaded", checks::reserved_overloaded, Needs::kPools},
    Check{"near-limit", checks::near_limit},
    Check{"host-outweighed", checks::host_outweighed, Needs::kPools},
    // Planning finds this one.
    Check{"allocatable-exceeds-pools", [](const Facts&) { return Verdict(); }, Needs::kPools},
};

// Planning has checks of its own. Their warnings are findings too.
struct Remedy {
  const char* comment;
  const char* command;

  std::string fix() const { return fixes::comment(comment) + command + "\n"; }
};

struct Advice {
  std::string_view id;
  Remedy remedy;
  Severity severity = Severity::kWarning;
};

constexpr Remedy kRenderKubelet{"This prints a drop-in for the kubelet, and how to put it into use:",
                                "coreward render kubelet"};
constexpr Remedy kShowConfig{"Change the setting that the message names. This shows the origin of each:",
                             "coreward config"};
constexpr Remedy kShowStatus{"This lists the CPUs of each container:", "coreward status"};
constexpr std::array kAdvice{
    Advice{"allocatable-exceeds-pools", kRenderKubelet},
    Advice{"differs-from-kubelet", kRenderKubelet},
    Advice{"reserved-sources-differ", kRenderKubelet},
    Advice{"placement-inactive", {"Remove the cause that the message names, then:", "systemctl restart coreward"}},
    Advice{"exclusive-short", kShowStatus},
    Advice{"isolated-unused", kShowStatus},
    Advice{"shared-pool-empty", kShowStatus},
    Advice{"state-unusable", {"This writes the state anew:", "coreward apply\nsystemctl try-restart coreward"}},
    Advice{"driver-mismatch", kShowConfig},
    Advice{"nothing-to-enforce", kShowConfig},
    Advice{
        "kubelet-will-not-start",
        {"Correct what the message names before the kubelet restarts. This reads its files again:", "coreward config"},
        Severity::kError},
    Advice{"kubelet-ignores-key",
           {"Correct or remove that key, and restart the kubelet. This shows the settings that count:",
            "coreward config"}},
    Advice{
        "kubelet-settings-unknown",
        {"Set kubelet.config in /etc/coreward/coreward.toml to the file that the kubelet reads. This shows the result:",
         "coreward config"}},
    Advice{"runtime-ignores-setting",
           {"Correct that table or key, and restart containerd. This shows what it makes of its files:",
            "containerd config dump"}},
};

// Only those that the plan misses: others may be offline on purpose.
std::optional<CpuSet> offline_cpus_behind(const Facts& facts, const Warning& warning) {
  const Machine& machine = facts.node.machine;
  const auto& kubelet = facts.node.config.settings.kubelet;
  const CpuSet offline = machine.present - machine.online;
  if (warning.id == "reserved-offline") return offline & facts.pools.reserved_with_offline;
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
            fix.empty() ? kShowConfig.fix() : fix,
            warning.id};
  }
  // Without a reserved pool the drop-in would list no CPU.
  if (warning.id == "allocatable-exceeds-pools" && facts.pools.reserved_with_offline.empty() &&
      !facts.pools.isolated.empty())
    return {Severity::kWarning, warning.message, {}, fixes::confine_to_pools(facts) + kRenderKubelet.fix(), warning.id};
  const auto* const advice =
      std::find_if(kAdvice.begin(), kAdvice.end(), [&](const Advice& one) { return one.id == warning.id; });
  if (advice != kAdvice.end()) return {advice->severity, warning.message, {}, advice->remedy.fix(), warning.id};
  return {Severity::kInfo,
          warning.message,
          {},
          warning.id == "kubelet-pending" ? fixes::restart_kubelet(facts) : kShowConfig.fix(),
          warning.id};
}

void tidy(Finding& finding) {
  finding.message = printable(finding.message);
  for (std::string& line : finding.evidence) line = printable(line);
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
  Findings warned;
  for (const Warning& warning : facts.warnings) warned.push_back(finding_for(facts, warning));
  for (const Check& check : kChecks) {
    Verdict verdict = check.run(facts);
    const bool is_found =
        (verdict && !verdict->empty()) ||
        std::any_of(warned.begin(), warned.end(), [&](const Finding& one) { return one.id == check.id; });
    const Result<void> looked = verdict ? is_known(facts, check.needs) : Failure(verdict.error());
    diagnosis.checks.push_back({std::string(check.id), is_found ? "found" : looked ? "passed" : "not-checked"});
    if (!is_found && !looked) {
      std::string& ids = blind[looked.error().message];
      ids.append(ids.empty() ? "" : ", ").append(check.id);
    }
    if (!verdict) continue;
    for (Finding& finding : *verdict) {
      finding.id = check.id;
      findings.push_back(std::move(finding));
    }
  }
  // Each counts as a check, or else every check could pass beside a finding.
  for (Finding& finding : warned) {
    const auto is_its = [&](const Diagnosis::Outcome& outcome) { return outcome.id == finding.id; };
    if (std::none_of(diagnosis.checks.begin(), diagnosis.checks.end(), is_its))
      diagnosis.checks.push_back({finding.id, "found"});
    findings.push_back(std::move(finding));
  }

  for (const auto& [cause, ids] : blind) {
    findings.push_back({Severity::kInfo,
                        fmt::format("could not check {}: {}", ids, cause),
                        {},
                        fixes::comment("Remove that cause. Run as root on the node, or on a snapshot that root made.") +
                            "coreward doctor\n",
                        "not-checked"});
  }
  std::for_each(findings.begin(), findings.end(), tidy);
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.severity > b.severity; });
  return diagnosis;
}

}  // namespace coreward
