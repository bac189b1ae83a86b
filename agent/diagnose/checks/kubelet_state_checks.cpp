#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

std::string file_of(const Facts& facts) { return printable(facts.node.config.cpu_state_file()); }

// Returns null if there is no checkpoint and the kubelet's policy needs none.
Result<const CpuManagerState*> state_of(const Facts& facts) {
  const std::optional<CpuManagerState>& state = *TRY(seen(facts.cpu_state));
  if (state) return &*state;
  if (static_kubelet(facts) != nullptr) return system_failure("there is no " + file_of(facts));
  // A kubelet whose settings are unknown may keep its checkpoint in another folder.
  TRY(facts.kubelet_is_known);
  return nullptr;
}

Result<const CpuManagerState*> undamaged_state_of(const Facts& facts) {
  const CpuManagerState* state = TRY(state_of(facts));
  if (state != nullptr && state->policy.empty()) return system_failure(file_of(facts) + " is damaged");
  return state;
}

// Repeats the static policy's validateState. `strict_by` names the setting, if any, that keeps the reserved CPUs out of
// the default set. See https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/cpumanager/policy_static.go.
std::vector<std::string> validate_cpu_state(const CpuManagerState& state, const CpuSet& online, const CpuSet& reserved,
                                            std::string_view strict_by) {
  const bool strict = !strict_by.empty();
  const CpuSet held = state.held();
  if (state.shared.empty() && held.empty()) return {};
  if (state.shared.empty()) return {"its default set is empty, and containers hold " + held.str()};
  std::vector<std::string> errors;
  if (const CpuSet wrong = strict ? reserved & state.shared : reserved - state.shared; !wrong.empty()) {
    errors.push_back(fmt::format("reserved CPU {} is {} its default set {}{}", wrong.str(), strict ? "in" : "not in",
                                 state.shared.str(),
                                 strict                   ? fmt::format(", against {}", strict_by)
                                 : wrong.intersects(held) ? ", and a container holds it"
                                                          : ""));
  }
  if (const CpuSet twice = (held & state.shared) - reserved; !twice.empty())
    errors.push_back(fmt::format("CPU {} is both in its default set and held by a container", twice.str()));
  if (const CpuSet expected = strict ? online - reserved : online; (held | state.shared) != expected)
    errors.push_back(fmt::format("it accounts for the CPUs {}, and the kubelet will find {}",
                                 (held | state.shared).str(), expected.shown()));
  return errors;
}

std::optional<Diagnostic> leak_of(const SeenPod& pod, const CpuManagerState::Holdings& holdings) {
  CpuSet held;
  CpuSet in_use;
  int largest = 0;
  std::vector<std::string> evidence;
  for (const auto& [name, cpus] : holdings) {
    const auto is_it = [&name = name, &cpus = cpus](const SeenContainer& one) {
      return one.name.empty() ? one.cpus == cpus : one.name == name;
    };
    const bool runs = std::ranges::any_of(pod.containers, is_it);
    held |= cpus;
    if (runs) in_use |= cpus;
    largest = std::max(largest, cpus.size());
    evidence.push_back(
        fmt::format("container {} has {}, and {}", printable(name), cpus.str(), runs ? "runs" : "does not run"));
  }
  const int counted = pod.request ? static_cast<int>(pod.request->most / 1000) : std::max(largest, in_use.size());
  if (held == in_use || held.size() <= counted) return std::nullopt;
  return Diagnostic{
      .message = fmt::format(
          "{} holds the CPUs {} while the scheduler counts {}: CPU {} is left to a finished init container, so "
          "a pod that the scheduler sends here may fail with UnexpectedAdmissionError",
          pod.label(), held.str(), counted, (held - in_use).str()),
      .evidence = evidence,
      .fix = comment("Give the init container a fractional CPU amount, such as 900m, and recreate the pod.") +
             comment("With pods.placement = true in place of the static policy, no pod leaks.") + fixes::recreate(pod)};
}

}  // namespace

Diagnostics startup_error(const std::string& what, const std::vector<std::string>& reasons, std::string fix) {
  if (reasons.empty()) return {};
  return {{.message = what + ": " + reasons[0],
           .severity = Severity::kError,
           .evidence = {reasons.begin() + 1, reasons.end()},
           .fix = std::move(fix)}};
}

Verdict cpu_manager_checksum(const Facts& facts) {
  const CpuManagerState* state = TRY(state_of(facts));
  if (state == nullptr || !state->damage) return {};
  return startup_error("the kubelet will not start with " + file_of(facts), {*state->damage},
                       fixes::discard_cpu_state(facts));
}

Verdict stale_cpu_manager_state(const Facts& facts) {
  const CpuManagerState* state = TRY(undamaged_state_of(facts));
  if (state == nullptr) return {};
  TRY(facts.kubelet_is_known);
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  if (!kubelet) return system_failure("no kubelet configuration was found");
  const std::string policy = cpu_policy_name(kubelet->static_policy.value);
  std::vector<std::string> errors;
  if (state->policy != policy) {
    errors.push_back(fmt::format("its policy is {}, and the kubelet's is \"{}\" ({})", in_quotes(state->policy), policy,
                                 kubelet->static_policy.origin));
  } else if (kubelet->static_policy.value) {
    const CpuSet& online = facts.node.machine.online;
    const CpuSet& reserved = facts.kubelet_reserves;
    // StarlingX's kubelet always keeps reserved CPUs out of the default set, and records the pods that run on them.
    const bool is_patched = facts.is_starlingx && (state->shared | (state->held() - reserved)) == online - reserved;
    // OpenShift's kubelet also keeps them out of the default set under workload partitioning.
    const char* strict = kubelet->cpu_options.value.strict_cpu_reservation  ? "strict-cpu-reservation"
                         : facts.node.config.settings.workload_partitioning ? "workload partitioning"
                                                                            : "";
    if (!is_patched) errors = validate_cpu_state(*state, online, reserved, strict);
  }
  return startup_error("the kubelet's next start will refuse " + file_of(facts), errors,
                       state->policy != policy ? fixes::reconcile_cpu_policy(facts) : fixes::discard_cpu_state(facts));
}

Verdict leaked_init_cpus(const Facts& facts) {
  const CpuManagerState* state = TRY(undamaged_state_of(facts));
  if (state == nullptr || state->pods.empty()) return {};
  if (state->pods.contains("")) return system_failure(file_of(facts) + " is too old to name pods");
  std::map<std::string_view, const SeenPod*> by_uid;
  for (const SeenPod& pod : *TRY(seen(facts.pods))) by_uid[pod.uid] = &pod;

  Diagnostics findings;
  CpuSet stranded;
  std::vector<std::string> vanished;
  for (const auto& [uid, holdings] : state->pods) {
    if (const auto pod = by_uid.find(uid); pod != by_uid.end()) {
      // The host cannot see which containers run inside a sandbox.
      if (pod->second->is_sandboxed) continue;
      if (std::optional<Diagnostic> leak = leak_of(*pod->second, holdings); leak && pod->second->guaranteed)
        findings.push_back(*std::move(leak));
      continue;
    }
    for (const auto& [name, cpus] : holdings) {
      stranded |= cpus - state->shared;
      vanished.push_back(printable(fmt::format("container {} of pod {} has {}", name, uid, cpus.str())));
    }
  }
  if (!stranded.empty()) {
    findings.push_back({.message = fmt::format("the kubelet's books give CPU {} to pods that are gone", stranded.str()),
                        .evidence = vanished,
                        .fix = comment("A kubelet that runs frees them within seconds. If this stays:") +
                               fixes::discard_cpu_state(facts)});
  }
  return findings;
}

// The kubelet's own validation does not notice a CPU that is assigned to two pods.
Verdict double_booked_cpus(const Facts& facts) {
  const CpuManagerState* state = TRY(undamaged_state_of(facts));
  if (state == nullptr) return {};
  CpuSet taken;
  CpuSet twice;
  for (const auto& [uid, holdings] : state->pods) {
    CpuSet held;
    for (const auto& [name, cpus] : holdings) held |= cpus & facts.exclusive;
    twice |= taken & held;
    taken |= held;
  }
  if (twice.empty()) return {};
  return Diagnostics{
      {.message = fmt::format("the kubelet has given CPU {} to more than one pod as its own", twice.str()),
       .fix = fixes::discard_cpu_state(facts)}};
}

}  // namespace coreward::checks
