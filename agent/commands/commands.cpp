#include "agent/commands/commands.h"

#include <algorithm>

#include "agent/commands/print.h"
#include "agent/inputs/kubelet/device_checkpoint.h"
#include "agent/inputs/manifests/manifests.h"
#include "agent/log.h"
#include "agent/service/apply/apply.h"
#include "agent/service/service.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

ExitStatus status_after(const std::vector<Difference>& items) {
  if (std::ranges::any_of(items, [](const Difference& item) { return item.state == State::kFailed; }))
    return kExitFailure;
  return in_sync(items) ? kExitOk : kExitDrift;
}

// Adds its differences and warnings to a report's. Returns the plan if quiet CPUs are on.
std::optional<QuietPlan> compare_quiet(const Node& node, const NodePlan& host, std::vector<Difference>& items,
                                       Diagnostics& warnings) {
  std::optional<QuietPlan> plan = plan_quiet(node, host);
  if (!plan) return plan;
  std::ranges::move(compare(*plan, node.machine), std::back_inserter(items));
  std::ranges::copy(plan->warnings, std::back_inserter(warnings));
  return node.config.settings.own.quiet.is_enabled() ? plan : std::nullopt;
}

// Those that will really happen, and so none that pods.keep_exclusive puts off.
std::optional<Moves> moves_ahead(const Node& node, const Decision& decision, const NodePlan& plan,
                                 const Settings& settings, Diagnostics& warnings) {
  Result<Moves> moves = moves_under(node, plan, settings);
  if (!moves) {
    warnings.push_back({"state-unusable", moves.error().message + "; which containers would move is unknown"});
    return std::nullopt;
  }
  std::erase_if(
      *moves, [&](const Move& move) { return std::ranges::count(decision.waits_for, move.label(), &Move::label) > 0; });
  return *std::move(moves);
}

std::string when_unchanged(const Node& node, const NodePlan& plan) {
  return plan.cgroups.empty() && !node.config.settings.own.quiet.is_enabled() ? kNothingConfigured
                                                                              : "Nothing to change.";
}

Result<ExitStatus> preview(const Invocation& invocation, const Node& node) {
  const Decision decision = TRY(decide(node));
  ChangeReport report{true, {}, decision.all_warnings(decision.in_force), when_unchanged(node, decision.in_force)};
  report.items = TRY(compare(node, decision.in_force, invocation.force, report.warnings));
  compare_quiet(node, decision.in_force, report.items, report.warnings);
  std::erase_if(report.items,
                [](const Difference& item) { return item.state == State::kInPlace || item.state == State::kStopped; });
  report.moves = moves_ahead(node, decision, decision.in_force, decision.settings, report.warnings);
  report.waits_for = decision.waits_for;
  report.daemons = decision.in_force.daemons;
  if (!invocation.dry_run)
    report.warnings.push_back(
        {"observe-mode", node.config.settings.own.mode.origin + " is \"observe\", so nothing was written"});
  TRY(print(invocation, report));
  return invocation.dry_run || in_sync(report.items) ? kExitOk : kExitDrift;
}

}  // namespace

// The map is what an operator needs to mend a wrong reserved list, so a bad configuration only leaves it unmarked.
Result<ExitStatus> show_topology(const Invocation& invocation, const Root& root) {
  Node node = node_without_settings(root);
  node.machine = TRY(read_machine(root));
  const Result<Decision> decision = load_config(root, invocation.overrides).and_then([&](Config config) {
    node.config = std::move(config);
    return decide(node);
  });
  const Machine& machine = node.machine;
  TopologyReport report{machine, decision ? Pools(decision->next.pools) : Pools::undivided(machine),
                        read_pci_devices(root)};
  for (const NumaNode& numa : machine.nodes)
    report.huge_pages.emplace(numa.id, read_huge_pages_of(root, machine, numa));
  TRY(print(invocation, report));
  if (!report.devices) log(Severity::kWarning, "no device is shown: " + report.devices.error().message);
  if (!decision) log(Severity::kWarning, "no reserved pool is shown: " + decision.error().message);
  return kExitOk;
}

Result<ExitStatus> show_config(const Invocation& invocation, const Root& root) {
  const Node node = TRY(read_node(root, invocation.overrides));
  const Result<Decision> decision = decide(node);
  ConfigReport report{describe(node.config), {}};
  if (decision) {
    report.entries.push_back({"driver", std::string(name_of(decision->driver.value)), decision->driver.origin});
    report.warnings = decision->all_warnings(decision->next);
  }
  // Even when they do not fit the machine: the origins show where to look.
  TRY(print(invocation, report));
  if (!decision) return Failure(decision.error());
  return kExitOk;
}

Result<ExitStatus> show_plan(const Invocation& invocation, const Root& root) {
  const Node node = TRY(read_node(root, invocation.overrides));
  const CgroupVersion version = invocation.cgroup_version.value_or(node.hierarchy.version());
  const Decision decision = TRY(decide(node, version));
  PlanReport report{.node = node,
                    .decision = decision,
                    .version = version,
                    .warnings = decision.all_warnings(decision.next),
                    .quiet = {}};
  report.moves = moves_ahead(node, decision, decision.next, node.config.settings, report.warnings);
  // It goes by the containers that exist, and so by the kubelet that runs.
  if (node.config.settings.own.quiet.is_enabled()) report.quiet = plan_quiet(node, decision.in_force);
  if (report.quiet) std::ranges::copy(report.quiet->warnings, std::back_inserter(report.warnings));
  TRY(print(invocation, report));
  return kExitOk;
}

Result<ExitStatus> show_status(const Invocation& invocation, const Root& root) {
  const Node node = TRY(read_node(root, invocation.overrides));
  const Decision decision = TRY(decide(node));
  StatusReport report{node, decision, {}, decision.all_warnings(decision.in_force), std::nullopt};
  if (decision.in_force.places_containers) report.placement = placement_status(root, report.warnings);
  report.items = TRY(compare(node, decision.in_force, /*force=*/false, report.warnings));
  if (report.placement) {
    const std::vector<Difference> containers = TRY(compare_containers(node, *report.placement));
    report.items.insert(report.items.end(), containers.begin(), containers.end());
  }
  report.quiet = compare_quiet(node, decision.in_force, report.items, report.warnings);
  TRY(print(invocation, report));
  return report.is_in_sync() ? kExitOk : kExitDrift;
}

Result<ExitStatus> show_simulation(const Invocation& invocation, const Root& root) {
  const Node node = TRY(read_node(root, invocation.overrides));
  const Decision decision = TRY(decide(node));
  const Manifests manifests = TRY(load_manifests(invocation.manifests, node.config.settings.own));
  const Result<DeviceCounts> devices =
      read_device_checkpoint(root).map([](const DeviceCheckpoint& checkpoint) { return checkpoint.registered; });
  Simulation simulation = TRY(simulate(manifests.pods, node.machine, node.config.settings, decision.next,
                                       invocation.as_kubelet ? Policy::kKubelet : Policy::kCoreward, devices,
                                       {.max_pods = node.config.max_pods, .pods_per_core = node.config.pods_per_core}));
  simulation.warnings.insert(simulation.warnings.begin(), manifests.warnings.begin(), manifests.warnings.end());
  const Diagnostics of_plan = decision.all_warnings(decision.next);
  simulation.warnings.insert(simulation.warnings.begin(), of_plan.begin(), of_plan.end());
  TRY(print(invocation, simulation));
  const bool all_fit =
      std::ranges::none_of(simulation.pods, [](const PlacedPod& pod) { return pod.refusal.has_value(); });
  return all_fit ? kExitOk : kExitDrift;
}

Result<ExitStatus> apply(const Invocation& invocation, const Root& root) {
  const Node node = TRY(read_node(root, invocation.overrides));
  if (invocation.dry_run || node.config.settings.own.mode.value == Mode::kObserve) return preview(invocation, node);
  auto [decision, enforced] = TRY(apply_plan(node, {.force = invocation.force}));
  if (node.config.settings.own.quiet.is_enabled() || enforced.record_has_tunables) {
    QuietHints none;
    AppliedQuiet quiet = TRY(apply_quiet(node, decision.in_force, none, {}));
    std::ranges::move(quiet.enforced.items, std::back_inserter(enforced.items));
    std::ranges::move(quiet.enforced.warnings, std::back_inserter(enforced.warnings));
  }
  TRY(print(invocation, ChangeReport{.items = enforced.items,
                                     .warnings = enforced.warnings,
                                     .if_none = when_unchanged(node, decision.in_force),
                                     .waits_for = decision.waits_for}));
  return status_after(enforced.items);
}

Result<ExitStatus> revert(const Invocation& invocation, const Root& /*root*/) {
  const Enforced enforced = TRY(revert_all(invocation.overrides));
  TRY(print(invocation, ChangeReport{false, enforced.items, enforced.warnings, "Nothing to revert."}));
  return status_after(enforced.items);
}

Result<ExitStatus> change_policy(const Invocation& invocation, const Root& root) {
  const MigrationOptions options{
      .to = invocation.migration_target, .dry_run = invocation.dry_run, .force = invocation.force};
  const MigrationReport report = TRY(migrate(root, invocation.overrides, options));
  TRY(print(invocation, report));
  if (report.failure) log(Severity::kError, *report.failure);
  return report.failure ? kExitFailure : report.blockers.empty() ? kExitOk : kExitDrift;
}

Result<ExitStatus> serve(const Invocation& invocation, const Root& /*root*/) {
  return run_service(invocation.overrides).map([] { return kExitOk; });
}

}  // namespace coreward
