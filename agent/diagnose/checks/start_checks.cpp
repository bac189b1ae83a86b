#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "policy/kubelet/start.h"

namespace coreward::checks {
namespace {

std::string fix_for(const KubeletRefusal& refusal) {
  return comment(fmt::format("Before the kubelet restarts, see {}, and {}.", refusal.origin, refusal.remedy)) +
         (refusal.commands.empty() ? "coreward doctor\n" : refusal.commands);
}

// A kubelet that has never run may only be waiting for its node to join.
Diagnostic lacks_file(const Facts& facts) {
  const bool has_run = facts.cpu_state && facts.cpu_state->has_value();
  return {
      .message = *facts.node.config.missing_kubelet_file + " does not exist, and the kubelet cannot start without it",
      .severity = has_run ? Severity::kError : Severity::kWarning,
      .fix = comment(has_run ? "Restore that file, or correct the path."
                             : "Join the cluster, as with kubeadm join, which writes it. Or correct the path.") +
             "coreward doctor\n"};
}

}  // namespace

Verdict kubelet_will_not_start(const Facts& facts) {
  const Config& config = facts.node.config;
  if (!config.settings.kubelet) return config.missing_kubelet_file ? Diagnostics{lacks_file(facts)} : Diagnostics();
  if (!config.kubelet_start || !config.kubelet_host) {
    return system_failure(config.is_saved ? "this snapshot does not hold all of the kubelet's settings"
                                          : "the kubelet's flags can be read only while it runs");
  }
  const StartVerdict verdict =
      judge_start(*config.kubelet_start, *config.settings.kubelet, *config.kubelet_host, facts.node.machine);
  if (verdict.refusals.empty() && verdict.doubt) return system_failure(*verdict.doubt);
  Diagnostics findings;
  for (const KubeletRefusal& refusal : verdict.refusals) {
    Diagnostic& finding = findings.emplace_back(
        Diagnostic{.message = refusal.message(), .severity = Severity::kError, .fix = fix_for(refusal)});
    if (const std::optional<KubeletVersion>& version = config.kubelet_host->version)
      finding.evidence.push_back(fmt::format("the kubelet's version is 1.{}", version->minor));
  }
  return findings;
}

std::string fix_for_refusal(std::string_view message) { return fix_for(KubeletRefusal::from_message(message)); }

}  // namespace coreward::checks
