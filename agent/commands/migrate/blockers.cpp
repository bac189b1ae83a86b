#include "agent/commands/migrate/blockers.h"

#include <fmt/core.h>

#include "agent/commands/migrate/running_pods.h"
#include "agent/diagnose/facts/pod_requests.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "cgroupfs/files.h"
#include "policy/plan/plan_cgroups.h"
#include "topology/base/text.h"

namespace coreward {

void block_unless_forced(Diagnostic blocker, MigrationReport& report) {
  if (!report.options.force) blocker.message += "; --force goes ahead all the same";
  (report.options.force ? report.warnings : report.blockers).push_back(std::move(blocker));
}

void check_nri(const Node& node, MigrationReport& report) {
  constexpr const char* kFix = "; enable NRI in the runtime, and restart that";
  if (node.root.is_live()) {
    const Result<Descriptor> connection = connect_to(kNriSocket, "no runtime with NRI enabled");
    if (!connection) report.blockers.push_back({"nri-unreachable", connection.error().message + kFix});
  } else if (node.root.exists(kNriSocket)) {
    return;
  } else if (node.config.is_saved && node.root.exists(folder_of(kNriSocket))) {
    report.blockers.push_back({"nri-unreachable", fmt::format("the node has no {}{}", kNriSocket, kFix)});
  } else {
    report.warnings.push_back({"not-checked", "this capture does not tell whether the runtime has NRI enabled"});
  }
}

// The operator may have kept them from pods for a program on the host.
void check_no_reserved_cpu_is_released(const Settings& now, const Settings& wanted, const Machine& machine,
                                       MigrationReport& report) {
  const MaybeSetting<CpuSet>& list = now.kubelet->reserved_cpus;
  if (!list) return;
  CpuSet released = (list->value & machine.online) - wanted.kubelet->reserved_cpus->value;
  if (now.own.isolated.is_exclusive()) released -= machine.isolated();
  if (released.empty()) return;
  block_unless_forced(
      {"reserved-cpus-released", fmt::format("{} keeps CPU {} from pods, which could get it afterwards; add it to "
                                             "cpus.reserved, or if it is isolated, set isolated.exclusive yourself",
                                             list->origin, released.str())},
      report);
}

void check_dependents(const Facts& facts, MigrationReport& report) {
  for (const auto& [id, sign] : facts.dependents) {
    if (!sign)
      report.warnings.push_back({"not-checked", fmt::format("could not check {}: {}", id, sign.error().message)});
    if (!sign || !*sign) continue;
    const Diagnostic warning{id, fmt::format("{}; {}", (*sign)->message, (*sign)->remedy)};
    if ((*sign)->is_certain) {
      block_unless_forced(warning, report);
    } else {
      report.warnings.push_back(warning);
    }
  }
  const Settings& settings = facts.node.config.settings;
  if (settings.workload_partitioning && !settings.own.pods.management_namespaces) {
    block_unless_forced({"workload-partitioning",
                         "OpenShift's management pods would leave the reserved CPUs; set pods.management_namespaces = "
                         "[\"openshift-*\"]"},
                        report);
  }
}

void check_what_is_known(const Facts& facts, MigrationReport& report) {
  for (const Result<void>& known : {facts.pods_are_legible(), facts.owners_are_known}) {
    if (known) continue;
    const std::string message = known.error().message + ", so what becomes of the running pods is unknown";
    if (facts.node.root.is_live()) {
      block_unless_forced({"pods-unknown", message}, report);
    } else {
      report.warnings.push_back({"not-checked", message});
    }
  }
  // Where the checkpoint overrules the files, a restart is the very thing that would fail.
  if (facts.decision->pending && !facts.decision->checkpoint_overrules) {
    block_unless_forced({"kubelet-pending",
                         "the kubelet's files have changed since it started, so there is no known good state to go "
                         "back to; restart it first"},
                        report);
  }
  for (const Diagnostic& warning : facts.warnings) {
    if (warning.id == "kubelet-will-not-start" || warning.id == "kubelet-reserved-not-online")
      report.blockers.push_back(warning);
  }
}

bool refuses_its_checkpoint(const Facts& facts) {
  const std::optional<CpuManagerState> state = facts.cpu_state.value_or(std::nullopt);
  return facts.decision->checkpoint_overrules || (state && state->damage);
}

void find_kubelet_unit(const Facts& facts, bool is_up, Migration& migration, MigrationReport& report,
                       const std::string& usual_unit) {
  const Node& node = facts.node;
  const std::optional<KubeletRun>& run = node.config.kubelet_run;
  if (run && is_up) migration.kubelet = *run;
  migration.kubelet_unit = run ? describe_kubelet_process(node.root, run->pid).unit : "";
  const bool is_in_unit = !migration.kubelet_unit.empty();
  if (!is_in_unit) migration.kubelet_unit = usual_unit;
  if (is_up && (is_in_unit || !migration.restarts_kubelet)) return;
  // Between two failed starts there is no process to tell the unit, so it has to be the one whose files we read.
  const bool has_unit_file = std::ranges::any_of(
      node.config.kubelet_files, [](const std::string& file) { return file_name_of(file) == kKubeletUnit; });
  if (!is_up && refuses_its_checkpoint(facts) && (is_in_unit || has_unit_file)) return;
  const Diagnostic warning{"kubelet-not-running",
                           is_up ? "the kubelet does not run as a service of systemd, so coreward cannot restart it"
                                 : "no kubelet runs, or it keeps failing; start it first, and see `coreward doctor`"};
  (node.root.is_live() ? report.blockers : report.warnings).push_back(warning);
}

std::optional<Plan> plan_after(const Facts& facts, const Settings& settings, MigrationReport& report) {
  const Node& node = facts.node;
  Result<Plan> plan = plan_cgroups(
      node.machine, settings, {node.hierarchy.version(), {facts.decision->driver.value, systemd_is_init(node.root)}},
      next_baseline(node.machine, facts.decision->in_force.baseline, KubeletSince::kNew));
  if (!plan) {
    report.blockers.push_back({"no-plan", "the node would have no plan: " + plan.error().message});
    return std::nullopt;
  }
  for (const Diagnostic& warning : plan->warnings)
    (warning.id == "placement-inactive" ? report.blockers : report.warnings).push_back(warning);
  if (plan->has_static_policy && settings.kubelet->cpu_options.value.align_by_socket &&
      !can_align_by_socket(node.machine))
    report.blockers.push_back(
        {"no-plan",
         "the kubelet refuses align-by-socket where sockets outnumber NUMA nodes; take it out of pods.options"});
  return *std::move(plan);
}

void add_forecast(const Facts& facts, const Settings& settings, const Plan& later, Migration& migration,
                  MigrationReport& report) {
  const std::vector<RunningPod> pods = running_pods(facts);
  Plan now = facts.decision->in_force;
  // Without its checkpoint, the static policy picks all CPUs afresh.
  if (migration.discards_checkpoint) now.has_static_policy = false;
  Forecast result = forecast(pods, facts.node.machine, settings, now, later);
  report.moves = std::move(result.moves);
  std::ranges::move(pods_rejected_under(facts.node, *facts.decision, later.allocatable),
                    std::back_inserter(result.blockers));
  for (Diagnostic& blocker : result.blockers) block_unless_forced(std::move(blocker), report);
  std::ranges::move(result.warnings, std::back_inserter(report.warnings));
  for (const RunningPod& pod : pods) {
    for (const RunningContainer& one : pod.containers)
      migration.containers.push_back(
          {pod.facts.namespace_name, pod.facts.name, one.name, one.id, one.cpus, one.has_own_cpus, pod.facts.uid});
  }
}

bool check_kubelet_is_known(const Settings& settings, MigrationReport& report) {
  if (settings.kubelet) return true;
  report.blockers.push_back(
      {"kubelet-settings-unknown",
       settings.unknown_kubelet.value_or("no kubelet configuration was found") + "; kubelet.config can name its file"});
  return false;
}

void check_enforces(const OwnSettings& own, MigrationReport& report) {
  if (own.mode.value != Mode::kObserve) return;
  report.blockers.push_back(
      {"observe-mode", own.mode.origin + " is \"observe\", so the service writes nothing; set it to \"enforce\""});
}

}  // namespace coreward
