#include "agent/diagnose/checks/causes.h"

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>

#include "agent/diagnose/checks/fixes.h"
#include "agent/diagnose/facts/facts.h"

namespace coreward {
namespace {

// While one of these is an error, the kubelet cannot start.
constexpr std::array kObstacles{"kubelet-will-not-start",     "kubelet-reserved-not-online",
                                "cpu-manager-checksum",       "stale-cpu-manager-state",
                                "reserved-memory-mismatch",   "cgroup-v1-refused",
                                "stale-memory-manager-state", "missing-reserved-cgroup",
                                "missing-controller",         "cgroup-name",
                                "runtime-will-not-start"};

// One id covers many situations, so most pairs are cause and effect only on a condition.
using Explains = bool (*)(const Facts&, const Diagnostic& cause, const Diagnostic& effect);

bool always(const Facts& /*facts*/, const Diagnostic& /*cause*/, const Diagnostic& /*effect*/) { return true; }

bool needs_no_other_command(const Facts& /*facts*/, const Diagnostic& cause, const Diagnostic& effect) {
  const std::vector<std::string_view> commands = split(cause.fix, '\n');
  return std::ranges::all_of(split(effect.fix, '\n'), [&](std::string_view line) {
    return line.empty() || line.starts_with('#') || is_among(commands, line);
  });
}

// A kubelet that runs frees the CPUs of pods that are gone.
bool waits_for_kubelet(const Facts& facts, const Diagnostic& cause, const Diagnostic& effect) {
  return effect.message.ends_with("pods that are gone") || needs_no_other_command(facts, cause, effect);
}

bool is_left_unread(const Facts& facts, const Diagnostic& /*cause*/, const Diagnostic& effect) {
  return (!facts.decision && effect.message.ends_with(facts.items.error().message)) ||
         (!facts.kubelet_is_known && effect.message.ends_with(facts.kubelet_is_known.error().message));
}

bool lacks_the_ledger(const Facts& facts, const Diagnostic& cause, const Diagnostic& effect) {
  return !facts.placement_is_known && has_part(cause.message, kPlacementFile) &&
         effect.message.ends_with(facts.placement_is_known.error().message);
}

// A setting that is ignored leaves its default in force, and the fix of the effect would make that last.
bool drops_the_setting(const Facts& /*facts*/, const Diagnostic& cause, const Diagnostic& effect) {
  const auto names = [&](const char* setting) { return has_part(cause.message, setting); };
  if (effect.id == "driver-mismatch")
    return std::ranges::any_of(std::array{"cgroupDriver", "SystemdCgroup", "systemd_cgroup", "the runtimes"}, names);
  return has_part(effect.message, "its policy is") && cause.message.ends_with("write cpuManagerPolicy");
}

// That restart would take the kubelet down, and an effect's fix is not shown.
bool restarts_kubelet(const Facts& facts, const Diagnostic& cause, const Diagnostic& effect) {
  return cause.severity == Severity::kError && has_part(effect.fix, "systemctl restart " + fixes::kubelet_unit(facts));
}

bool tells_of_strays(const Facts& facts, const Diagnostic& /*cause*/, const Diagnostic& effect) {
  const auto is_of_a_stray = [&](const std::string& line) {
    return std::ranges::any_of(facts.strays,
                               [&](const StrayContainer& stray) { return has_part(line, printable(stray.cgroup)); });
  };
  return !effect.evidence.empty() && std::ranges::all_of(effect.evidence, is_of_a_stray);
}

// `irqaffinity` spares only CPUs that are known at the boot, and a container's may be any.
bool would_spare_those_cpus(const Facts& facts, const Diagnostic& cause, const Diagnostic& /*effect*/) {
  const Machine& machine = facts.node.machine;
  return has_part(cause.message, "irqaffinity") &&
         (machine.kernel_isolated | machine.nohz_full).includes(facts.pinned());
}

bool blames_the_same(const Facts& /*facts*/, const Diagnostic& cause, const Diagnostic& effect) {
  return std::ranges::any_of(cause.evidence, [&](const std::string& line) { return is_among(effect.evidence, line); });
}

// The checkpoint fits again once those CPUs are back.
bool checkpoint_has_offline_cpus(const Facts& facts, const Diagnostic& cause, const Diagnostic& effect) {
  if (!facts.cpu_state || !*facts.cpu_state || !effect.evidence.empty()) return false;
  const CpuManagerState& state = **facts.cpu_state;
  const CpuSet missing = (state.held() | state.shared) - facts.node.machine.online;
  return has_part(effect.message, "it accounts for the CPUs") && !missing.empty() &&
         std::ranges::all_of(missing,
                             [&](int cpu) { return has_part(cause.fix, "/cpu" + std::to_string(cpu) + "/online"); });
}

struct Consequence {
  std::vector<std::string_view> causes;
  std::vector<std::string_view> effects;
  Explains holds = needs_no_other_command;
};

// The first row that holds counts. No chain of rows leads back to its own cause.
const std::vector<Consequence>& consequences() {
  static const std::vector<Consequence> kConsequences{
      {{"configuration-broken", "node-unreadable", "kubelet-settings-unknown"}, {"not-checked"}, is_left_unread},
      {{"state-unusable"}, {"not-checked"}, lacks_the_ledger},
      {{"kubelet-ignores-key", "runtime-ignores-setting", "runtime-will-not-start"},
       {"driver-mismatch", "stale-cpu-manager-state"},
       drops_the_setting},
      {{"migration-unfinished"},
       {"stale-cpu-manager-state", "kubelet-pending", "kubelet-file-edited", "differs-from-kubelet", "drift",
        "allocatable-exceeds-pools", "placement-inactive"},
       always},
      {{"kubelet-reserved-not-online", "reserved-offline", "shared-offline"},
       {"stale-cpu-manager-state"},
       checkpoint_has_offline_cpus},
      {{"kubelet-reserved-not-online"}, {"reserved-offline"}},
      {{"kubelet-reserved-not-online", "reserved-offline", "shared-offline"}, {"allocatable-exceeds-pools"}},
      {{kKubeletFailed}, {"drift", "kubelet-pending", "leaked-init-cpus"}, waits_for_kubelet},
      {{"stale-cpu-manager-state"}, {"kubelet-pending", "kubelet-file-edited", "double-booked-cpus"}},
      {{kObstacles.begin(), kObstacles.end()}, {"kubelet-pending", "drift"}, restarts_kubelet},
      {{"runtime-handler-broken"}, {"driver-mismatch"}, tells_of_strays},
      {{"driver-mismatch", "container-outside-pods-cgroup"}, {"intruder"}, tells_of_strays},
      {{"pods-cpuset-narrowed"}, {"lost-cpus"}, always},
      {{"boot-argument-ignored", "boot-argument-pending"}, {"irq-on-pinned-cpu"}, would_spare_those_cpus},
      {{"cpu-manager-checksum"}, {"double-booked-cpus"}},
      {{"placement-inactive"}, {"unplaced-containers"}, always},
      {{"placement-inactive", "unplaced-containers"}, {"isolated-in-shared-pool", "intruder"}},
      {{"missing-reserved-cgroup", "lost-cpus"}, {"drift"}},
      {{"drift"},
       {"isolated-in-shared-pool", "pods-on-reserved-cpus", "intruder", "irq-on-pinned-cpu", "host-outweighed"}},
      {{"isolated-in-shared-pool"}, {"intruder", "pods-on-reserved-cpus"}},
      {{"reservation-exceeded", "near-limit"}, {"host-short-of-memory", "host-short-of-pids"}, blames_the_same}};
  return kConsequences;
}

// Information explains no fault: it would hide the fault's fix behind something that may be meant.
std::optional<std::size_t> cause_of(const Facts& facts, const Diagnostics& findings, const Diagnostic& effect) {
  for (const Consequence& row : consequences()) {
    if (!is_among(row.effects, effect.id)) continue;
    const auto cause = std::ranges::find_if(findings, [&](const Diagnostic& one) {
      return one.severity != Severity::kInfo && is_among(row.causes, one.id) && row.holds(facts, one, effect);
    });
    if (cause != findings.end()) return static_cast<std::size_t>(cause - findings.begin());
  }
  return std::nullopt;
}

// For each finding, the index of the one at the start of its chain of causes.
std::vector<std::size_t> first_causes(const Facts& facts, const Diagnostics& findings) {
  std::vector<std::size_t> firsts;
  for (std::size_t index = 0; index < findings.size(); ++index) {
    std::size_t first = index;
    while (const std::optional<std::size_t> cause = cause_of(facts, findings, findings[first])) first = *cause;
    firsts.push_back(first);
  }
  return firsts;
}

bool is_obstacle_to_kubelet(const Facts& facts, const Diagnostic& finding) {
  // The kubelet does not read our TOML.
  if (finding.id == "configuration-broken")
    return !facts.kubelet_is_known && !facts.faults.empty() &&
           printable(finding.message) == printable(facts.faults.back().message);
  if (finding.id == "kubelet-will-not-start") return true;
  return finding.severity == Severity::kError && is_among(kObstacles, finding.id);
}

}  // namespace

Diagnostics obstacles_among(const Facts& facts, const Diagnostics& findings) {
  const std::vector<std::size_t> firsts = first_causes(facts, findings);
  Diagnostics obstacles;
  for (std::size_t index = 0; index < findings.size(); ++index) {
    const Diagnostic& first = findings[firsts[index]];
    if (is_obstacle_to_kubelet(facts, findings[index]) && !is_among(obstacles, first)) obstacles.push_back(first);
  }
  return obstacles;
}

std::vector<Finding> causes_first(const Facts& facts, const Diagnostics& findings,
                                  const std::vector<std::string>& ignored) {
  Diagnostics heeded = findings;
  std::erase_if(heeded, [&](const Diagnostic& one) { return is_among(ignored, one.id); });
  const std::vector<std::size_t> firsts = first_causes(facts, heeded);
  const Diagnostics obstacles = obstacles_among(facts, heeded);
  const auto failed =
      static_cast<std::size_t>(std::ranges::find(heeded, kKubeletFailed, &Diagnostic::id) - heeded.begin());

  // A group has its head first, then the obstacles, and then the effects.
  std::vector<std::vector<Finding>> groups(heeded.size());
  for (std::size_t index = 0; index < heeded.size(); ++index) {
    const bool hinders = failed < heeded.size() && is_among(obstacles, heeded[firsts[index]]);
    const std::size_t head = hinders ? failed : firsts[index];
    groups[head].push_back({heeded[index], head == index ? "" : heeded[head].id, hinders && firsts[index] == index});
  }
  std::erase_if(groups, [](const std::vector<Finding>& group) { return group.empty(); });
  for (std::vector<Finding>& group : groups) {
    std::ranges::stable_sort(group, std::greater(), [](const Finding& one) {
      return std::tuple(one.folded_under.empty(), one.is_obstacle, one.severity);
    });
  }
  std::ranges::stable_sort(groups, std::greater(), [](const std::vector<Finding>& group) {
    return std::pair(group.front().id == kKubeletFailed,
                     std::ranges::max_element(group, {}, &Finding::severity)->severity);
  });

  std::vector<Finding> ordered;
  for (std::vector<Finding>& group : groups) std::ranges::move(group, std::back_inserter(ordered));
  for (const Diagnostic& finding : findings) {
    if (is_among(ignored, finding.id)) ordered.push_back({finding});
  }
  return ordered;
}

}  // namespace coreward
