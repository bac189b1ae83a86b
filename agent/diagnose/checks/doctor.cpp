#include "agent/diagnose/checks/doctor.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fmt/core.h>

#include "agent/diagnose/checks/causes.h"
#include "agent/diagnose/checks/checks.h"
#include "agent/diagnose/checks/subjects.h"
#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using checks::Verdict;

constexpr std::size_t kMostEvidence = 20;
constexpr const char* kChangeSetting = "Change the setting that the message names. This shows the origin of each:";
constexpr const char* kChangeRuntime =
    "Correct it as the message says, in the template if the file is generated, and restart the runtime. This checks "
    "it:";

Verdict configuration_broken(const Facts& facts) {
  Diagnostics findings;
  for (const Error& fault : facts.faults) {
    if (fault.error_number == EACCES) return Failure(fault);
    findings.push_back({.message = fault.message,
                        .severity = Severity::kError,
                        .fix = fixes::comment("Correct it as the message says. This shows each setting's origin:") +
                               "coreward config\n"});
  }
  return findings;
}

// What must be known before a check without findings counts as passed. Each level includes the earlier ones.
enum class Needs { kNothing, kKubelet, kPools, kOwners };

Result<void> is_known(const Facts& facts, Needs needs) {
  if (needs >= Needs::kKubelet) TRY(facts.kubelet_is_known);
  if (needs >= Needs::kPools && !facts.decision) return Failure(facts.items.error());
  return needs >= Needs::kOwners ? facts.owners_are_known : Result<void>();
}

struct Check {
  std::string_view id;
  bool (*has_subject)(const Facts&);
  Verdict (*run)(const Facts&);
  Needs needs = Needs::kNothing;
};

constexpr std::array kChecks{
    Check{"configuration-broken", subjects::configuration, configuration_broken},
    Check{"kubelet-stopped", subjects::kubelet_unit, checks::kubelet_stopped},
    Check{"kubelet-will-not-start", subjects::kubelet, checks::kubelet_will_not_start, Needs::kKubelet},
    Check{"cpu-manager-checksum", subjects::cpu_state, checks::cpu_manager_checksum},
    Check{"stale-cpu-manager-state", subjects::cpu_state, checks::stale_cpu_manager_state, Needs::kKubelet},
    Check{"leaked-init-cpus", subjects::pods_in_cpu_state, checks::leaked_init_cpus, Needs::kKubelet},
    Check{"double-booked-cpus", subjects::pods_in_cpu_state, checks::double_booked_cpus, Needs::kKubelet},
    Check{"reserved-memory-mismatch", subjects::reserved_memory, checks::reserved_memory_mismatch, Needs::kKubelet},
    Check{"stale-memory-manager-state", subjects::memory_state, checks::stale_memory_manager_state, Needs::kKubelet},
    Check{"cgroup-v1-refused", subjects::kubelet, checks::cgroup_v1_refused},
    Check{"missing-controller", subjects::any_node, checks::missing_controller},
    Check{"missing-reserved-cgroup", subjects::cgroup_that_kubelet_needs, checks::missing_reserved_cgroup},
    Check{"cgroup-name", subjects::configured_cgroup, checks::cgroup_name},
    Check{"driver-mismatch", subjects::kubelet, checks::driver_mismatch},
    Check{"container-outside-pods-cgroup", subjects::pods_cgroup, checks::container_outside_pods_cgroup,
          Needs::kKubelet},
    Check{"duplicate-pods-cgroup", subjects::pods_cgroup, checks::duplicate_pods_cgroup},
    Check{"duplicate-cgroup-mounts", subjects::cgroup_v1, checks::duplicate_cgroup_mounts},
    Check{"drift", subjects::planned_value, checks::drift, Needs::kKubelet},
    Check{"systemd-disagrees", subjects::slice, checks::systemd_disagrees},
    Check{"isolated-in-shared-pool", subjects::isolated_cpus_beside_pods, checks::isolated_in_shared_pool,
          Needs::kPools},
    Check{"ignore-isolcpus", subjects::kernel_isolated_cpus, checks::ignore_isolcpus},
    Check{"split-core", subjects::reserved_or_pinned_cpus, checks::split_core, Needs::kOwners},
    Check{"uneven-cores", subjects::static_policy, checks::uneven_cores},
    Check{"numa-misaligned", subjects::pinned_container_under_numa, checks::numa_misaligned},
    Check{"pods-on-reserved-cpus", subjects::reserved_cpus_open_to_pods, checks::pods_on_reserved_cpus, Needs::kPools},
    Check{"lost-cpus", subjects::unenforced_v1_pods_cgroup, checks::lost_cpus, Needs::kPools},
    Check{"pods-cpuset-narrowed", subjects::static_policy, checks::pods_cpuset_narrowed, Needs::kKubelet},
    Check{"unplaced-containers", subjects::placement, checks::unplaced_containers, Needs::kPools},
    Check{"container-refused", subjects::placement, checks::container_refused, Needs::kPools},
    Check{"away-from-device", subjects::pinned_container_under_numa, checks::away_from_device},
    Check{"kubevirt-dedicated-cpus", subjects::placement_setting,
          [](const Facts& facts) { return checks::broken_by_placement(facts, "kubevirt-dedicated-cpus"); }},
    Check{"nvidia-legacy-hook", subjects::placement_setting,
          [](const Facts& facts) { return checks::broken_by_placement(facts, "nvidia-legacy-hook"); }},
    Check{"ovn-pinning", subjects::placement_setting,
          [](const Facts& facts) { return checks::broken_by_placement(facts, "ovn-pinning"); }},
    Check{"exporter-on-kubelet-socket", subjects::placement_setting,
          [](const Facts& facts) { return checks::broken_by_placement(facts, "exporter-on-kubelet-socket"); }},
    Check{"migration-unfinished", subjects::kubelet, checks::migration_unfinished},
    Check{"boot-argument-ignored", subjects::boot_arguments, checks::boot_argument_ignored},
    Check{"boot-argument-pending", subjects::written_boot_arguments, checks::boot_argument_pending},
    Check{"clock-source", subjects::clock_that_matters, checks::clock_source},
    Check{"invalid-partition", subjects::partition, checks::invalid_partition},
    Check{"intruder", subjects::pinned_cpus, checks::intruder, Needs::kOwners},
    Check{"irq-on-pinned-cpu", subjects::pinned_cpus, checks::irq_on_pinned_cpu, Needs::kOwners},
    Check{"inherited-affinity", subjects::containers, checks::inherited_affinity},
    Check{"throttled-exclusive", subjects::pinned_container, checks::throttled_exclusive},
    Check{"reserved-overloaded", subjects::reservation_or_kubelet, checks::reserved_overloaded, Needs::kPools},
    Check{"near-limit", subjects::limited_cgroup, checks::near_limit},
    Check{"host-short-of-memory", subjects::available_memory, checks::host_short_of_memory},
    Check{"host-short-of-pids", subjects::counted_tasks, checks::host_short_of_pids},
    Check{"reservation-exceeded", subjects::memory_reservation, checks::reservation_exceeded, Needs::kKubelet},
    Check{"no-memory-eviction", subjects::kubelet, checks::no_memory_eviction, Needs::kKubelet},
    Check{"code-outside-floor", subjects::daemon_under_floor, checks::code_outside_floor},
    Check{"host-outweighed", subjects::weights_of_host_and_pods, checks::host_outweighed, Needs::kPools},
    // The planner raises this as a warning. The row makes it count as passed when there is no such warning.
    Check{"allocatable-exceeds-pools", subjects::planned_pods_cgroup, [](const Facts&) { return Verdict(); },
          Needs::kPools},
};

// The fix for a warning that doctor reports as a finding.
struct Advice {
  std::vector<std::string_view> ids;
  const char* comment;
  const char* command;
  Severity severity = Severity::kWarning;
};

const Advice* advice_for(std::string_view id) {
  static const std::vector<Advice> kAdvice{
      {{"allocatable-exceeds-pools", "differs-from-kubelet", "reserved-sources-differ"},
       "This prints a drop-in for the kubelet, and how to put it into use:",
       "coreward render kubelet"},
      {{"placement-inactive"}, "Remove the cause that the message names, then:", "systemctl restart coreward"},
      {{"exclusive-short", "isolated-unused", "shared-pool-empty"},
       "This lists the CPUs of each container:",
       "coreward status"},
      {{"change-waits"},
       "Delete that pod when it suits you. This shows all that the change waits for:",
       "coreward status",
       Severity::kInfo},
      {{"state-unusable"}, "This writes the state anew:", "coreward apply\nsystemctl try-restart coreward"},
      {{"driver-mismatch", "nothing-to-enforce", "implausible-amount", "reservation-does-not-fit"},
       kChangeSetting,
       "coreward config"},
      {{"kubelet-ignores-key"},
       "Correct or remove that key, and restart the kubelet. This shows the settings that count:",
       "coreward config"},
      {{"kubelet-settings-unknown"},
       "Set kubelet.config in /etc/coreward/coreward.toml to the file that the kubelet reads. This shows the result:",
       "coreward config"},
      {{"quiet-left-to-neighbour"},
       "To have coreward do it, turn that off. This shows what it does now:",
       "coreward status",
       Severity::kInfo},
      {{"quiet-unknown", "quiet-no-housekeeping", "irqbalance-unreachable", "tuning-refused"},
       "Remove the cause that the message names. This shows what is done for quiet CPUs:",
       "coreward status"},
      {{"node-unreadable"},
       "Run as root, and see that nothing is mounted over that path. This shows what is left alone meanwhile:",
       "coreward status"},
      {{"runtime-will-not-start"}, kChangeRuntime, "coreward config", Severity::kError},
      {{"runtime-handler-broken"}, kChangeRuntime, "coreward config"},
      {{"runtime-ignores-setting"},
       "Correct that table or key, and restart containerd. This shows what it makes of its files:",
       "containerd config dump"}};
  for (const Advice& advice : kAdvice) {
    if (std::ranges::count(advice.ids, id) > 0) return &advice;
  }
  return nullptr;
}

// The offline CPUs that cause this warning, if it is of that kind. Other CPUs may be offline on purpose.
std::optional<CpuSet> offline_cpus_behind(const Facts& facts, const Diagnostic& warning) {
  const Machine& machine = facts.node.machine;
  const auto& kubelet = facts.node.config.settings.kubelet;
  const CpuSet offline = machine.present - machine.online;
  if (warning.id == "reserved-offline") return offline & facts.pools.reserved_with_offline;
  CpuSet counted = facts.decision ? offline & facts.decision->in_force.baseline.cpus : CpuSet();
  if (warning.id == "shared-offline") return counted - machine.kernel_isolated;
  if (warning.id == "allocatable-exceeds-pools" && !counted.empty()) return counted;
  if (warning.id == "kubelet-reserved-not-online" && kubelet && kubelet->reserved_cpus)
    return offline & kubelet->reserved_cpus->value;
  return std::nullopt;
}

Diagnostic finding_for(const Facts& facts, const Diagnostic& warning) {
  Diagnostic finding{.id = warning.id, .message = warning.message, .severity = Severity::kInfo};
  if (const std::optional<CpuSet> offline = offline_cpus_behind(facts, warning)) {
    finding.severity = warning.id.starts_with("kubelet") ? Severity::kError : Severity::kWarning;
    for (const int cpu : *offline) finding.fix += fmt::format("echo 1 >/sys/devices/system/cpu/cpu{}/online\n", cpu);
  } else if (const Advice* advice = advice_for(warning.id)) {
    finding.severity = advice->severity;
    // CPUs must be reserved first, or the kubelet's drop-in would list none.
    if (warning.id == "allocatable-exceeds-pools" && facts.pools.reserved_with_offline.empty() &&
        !facts.pools.isolated.empty())
      finding.fix = fixes::confine_to_pools(facts);
    finding.fix += fixes::comment(advice->comment) + advice->command + "\n";
  } else if (warning.id == "kubelet-will-not-start") {
    finding.severity = Severity::kError;
    finding.fix = checks::fix_for_refusal(warning.message);
  } else if (warning.id == "kubelet-pending") {
    finding.fix = fixes::restart_kubelet(facts);
  } else if (warning.id == "kubelet-file-edited" || warning.id == "kubelet-unit-changed") {
    finding.fix = fixes::migrate_again(facts);
  }
  if (finding.fix.empty()) finding.fix = fixes::comment(kChangeSetting) + "coreward config\n";
  return finding;
}

// An unknown id may be a later release's, so only a near miss is worth a word.
std::optional<Diagnostic> slip_among_ignored(const std::string& id) {
  if (std::ranges::count(kChecks, id, &Check::id) > 0 || advice_for(id) != nullptr) return std::nullopt;
  for (const Check& check : kChecks) {
    if (is_slip_for(id, check.id))
      return Diagnostic{
          .id = "configuration",
          .message = fmt::format("no finding is called {}, so nothing is ignored for it; the nearest is {}",
                                 in_quotes(id), check.id),
          .severity = Severity::kInfo,
          .fix = fixes::show_config("Correct it in --ignore or doctor.ignore. ")};
  }
  return std::nullopt;
}

void tidy(Diagnostic& finding) {
  finding.message = printable(finding.message);
  for (std::string& line : finding.evidence) line = printable(line);
  if (finding.fix.ends_with('\n')) finding.fix.pop_back();
  if (finding.evidence.size() <= kMostEvidence) return;
  const std::size_t more = finding.evidence.size() - kMostEvidence;
  finding.evidence.resize(kMostEvidence);
  finding.evidence.push_back(fmt::format("and {} more", more));
}

}  // namespace

Diagnosis diagnose(const Facts& facts, std::vector<std::string> ignored) {
  Diagnosis diagnosis;
  Diagnostics findings;
  std::map<std::string, std::vector<std::string_view>> not_checked;  // the checks' ids, by cause
  Diagnostics warned;
  for (const Diagnostic& warning : facts.warnings) {
    // The check of that name says the same, with its evidence.
    if (warning.id != "stale-cpu-manager-state") warned.push_back(finding_for(facts, warning));
  }
  const auto take = [&](const Check& check, Verdict verdict) {
    const bool is_found = (verdict && !verdict->empty()) || std::ranges::count(warned, check.id, &Diagnostic::id) > 0;
    const Result<void> looked = verdict ? is_known(facts, check.needs) : Failure(verdict.error());
    const char* const if_looked = check.has_subject(facts) ? "passed" : "not-applicable";
    diagnosis.checks.push_back({std::string(check.id), is_found ? "found" : looked ? if_looked : "not-checked"});
    if (!is_found && !looked) not_checked[looked.error().message].push_back(check.id);
    if (!verdict) return;
    for (Diagnostic& finding : *verdict) {
      finding.id = check.id;
      findings.push_back(std::move(finding));
    }
  };
  for (const Check& check : kChecks) take(check, check.run(facts));
  // Each warning is listed as a check too. Otherwise the summary could say that all checks passed beside a finding.
  for (Diagnostic& finding : warned) {
    if (std::ranges::count(diagnosis.checks, finding.id, &Diagnosis::Outcome::id) == 0)
      diagnosis.checks.push_back({finding.id, "found"});
    findings.push_back(std::move(finding));
  }
  // This check comes last, since its fix has those of the others.
  take({kKubeletFailed, subjects::kubelet_unit, nullptr},
       checks::kubelet_failed(facts, obstacles_among(facts, findings)));

  for (const auto& [cause, ids] : not_checked) {
    findings.push_back(
        {.id = "not-checked",
         .message = fmt::format("could not check {}: {}", comma_separated(ids), cause),
         .severity = Severity::kInfo,
         .fix = fixes::comment("Remove that cause. Run as root on the node, or on a snapshot that root made.") +
                "coreward doctor\n"});
  }
  if (const auto& setting = facts.node.config.settings.own.ignored_findings)
    std::ranges::copy(setting->value, std::back_inserter(ignored));
  for (const std::string& id : ignored) {
    if (std::optional<Diagnostic> slip = slip_among_ignored(id)) findings.push_back(*std::move(slip));
  }
  std::ranges::for_each(findings, tidy);
  diagnosis.findings = causes_first(facts, findings, ignored);
  diagnosis.ignored = std::move(ignored);
  return diagnosis;
}

}  // namespace coreward
