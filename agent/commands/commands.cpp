#include "agent/commands/commands.h"

#include <algorithm>

#include "agent/commands/print.h"
#include "agent/diagnose/facts/pod_tree.h"
#include "agent/inputs/kubelet/device_checkpoint.h"
#include "agent/inputs/manifests/manifests.h"
#include "agent/inputs/node/partitions.h"
#include "agent/log.h"
#include "agent/service/apply/apply.h"
#include "agent/service/service.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/observe.h"
#include "policy/plan/unknown.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

ExitStatus status_after(const Changes& items) {
  if (std::ranges::any_of(items, [](const Change& item) { return item.outcome == Outcome::kFailed; }))
    return kExitFailure;
  return in_sync(items) ? kExitOk : kExitDrift;
}

// Those that will really happen, and so none that pods.keep_exclusive puts off.
std::optional<Moves> moves_ahead(const Node& node, const Decision& decision, const Plan& plan, const Settings& settings,
                                 Diagnostics& warnings) {
  const Result<std::optional<Placement>> placement = load_placed_containers(node.root);
  if (!placement) {
    warnings.push_back({"state-unusable", placement.error().message + "; which containers would move is unknown"});
    return std::nullopt;
  }
  Moves moves = *placement ? moves_under(plan, node.machine, settings, **placement) : Moves();
  std::erase_if(
      moves, [&](const Move& move) { return std::ranges::count(decision.waits_for, move.label(), &Move::label) > 0; });
  return moves;
}

std::string when_unchanged(const Node& node, const Plan& plan) {
  return plan.cgroups.empty() && !node.config.settings.own.quiet.is_enabled() ? kNothingConfigured
                                                                              : "Nothing to change.";
}

std::vector<ShownContainer> placed_containers(const Placement& placement) {
  std::vector<ShownContainer> shown;
  for (const auto& [uid, pod] : placement.pods) {
    for (const auto& [id, container] : pod.running) {
      shown.push_back({pod.facts.namespace_name, pod.facts.name, container.facts.name, id,
                       Ledger::pool_of(pod, container), placement.cpus_of(pod, container),
                       container.facts.request_milli});
    }
  }
  return shown;
}

Result<std::vector<ShownContainer>> pinned_by_kubelet(const Node& node, const CgroupName& pods,
                                                      const CpuOwners& owners) {
  std::vector<ShownContainer> shown;
  for (const SeenPod& pod : TRY(read_pods(node.root, node.hierarchy, pods))) {
    for (const SeenContainer& container : pod.containers) {
      const auto is_its_entry = [&](const auto& entry) {
        return entry.first.first == pod.uid && entry.second == container.cpus;
      };
      if (std::ranges::any_of(owners.containers, is_its_entry))
        shown.push_back({pod.namespace_name, pod.name, container.name, container.id, Pool::kExclusive, container.cpus});
    }
  }
  return shown;
}

Result<std::vector<ShownContainer>> containers_to_show(const Node& node, const Decision& decision,
                                                       const std::optional<Placement>& placement) {
  const Plan& plan = decision.in_force;
  std::vector<ShownContainer> shown;
  if (placement) shown = placed_containers(*placement);
  if (plan.has_static_policy && plan.keeps_cpus_quiet() && plan.pods_cgroup && decision.owners)
    shown = TRY(pinned_by_kubelet(node, *plan.pods_cgroup, *decision.owners));
  const Guards guards = shown.empty() ? Guards() : read_guards(node, plan);
  for (ShownContainer& container : shown) {
    if (container.pool == Pool::kExclusive || container.pool == Pool::kIsolated)
      container.guarded_by = guards.of(container.cpus);
  }
  return shown;
}

Result<ExitStatus> preview(const Invocation& invocation, const Node& node) {
  const Decision decision = TRY(decide(node, {Part::kHost, Part::kQuiet}));
  ChangeReport report{true, {}, decision.all_warnings(decision.in_force), when_unchanged(node, decision.in_force)};
  report.items = TRY(survey(node.root, node.hierarchy, decision.in_force, invocation.force));
  std::erase_if(report.items, [](const Change& item) {
    return item.outcome == Outcome::kInPlace || item.outcome == Outcome::kStopped;
  });
  report.moves = moves_ahead(node, decision, decision.in_force, decision.settings, report.warnings);
  report.waits_for = decision.waits_for;
  report.daemons = decision.in_force.daemons;
  if (!invocation.dry_run)
    report.warnings.push_back(
        {"observe-mode", node.config.settings.own.mode.origin + " is \"observe\", so nothing was written"});
  TRY(print(invocation, report));
  return invocation.dry_run || in_sync(report.items) ? kExitOk : kExitDrift;
}

Result<ExitStatus> run_migration(const Invocation& invocation, const Root& root, const MigrationOptions& options) {
  act_as(options.purpose == Purpose::kMigration ? "migrate" : "setup");
  const MigrationReport report = TRY(migrate(root, invocation.overrides, options));
  TRY(print(invocation, report));
  if (report.failure) log(Severity::kError, *report.failure);
  return report.failure ? kExitFailure : report.blockers.empty() ? kExitOk : kExitDrift;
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
  // Quiet CPUs go by the containers that exist, and so by the plan for the kubelet that runs.
  const Decision decision = TRY(decide(node, node.own().quiet.is_enabled() ? Parts{Part::kQuiet} : Parts(), version));
  PlanReport report{node, decision, decision.all_warnings(decision.next)};
  report.quiet_changes = TRY(survey(root, node.hierarchy, decision.in_force, /*force=*/false));
  report.moves = moves_ahead(node, decision, decision.next, node.config.settings, report.warnings);
  TRY(print(invocation, report));
  return kExitOk;
}

Result<ExitStatus> show_status(const Invocation& invocation, const Root& root) {
  const Node node = TRY(read_node(root, invocation.overrides));
  StatusReport report{TRY(read_status(node)), node};
  if (Result<std::vector<ShownContainer>> shown = containers_to_show(node, report.decision, report.placement)) {
    report.containers = *std::move(shown);
  } else {
    report.warnings.push_back({kNodeUnreadable, shown.error().message + "; the pinned containers are not shown"});
  }
  for (Change& change : report.items) {
    if (change.part == Part::kContainers) change.note += "; the service checks containers once a minute";
  }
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
  if (invocation.dry_run || node.only_observes()) return preview(invocation, node);
  act_as("apply");
  const auto [decision, enforced] = TRY(apply_once(node, invocation.force));
  Diagnostics warnings = decision.all_warnings(decision.in_force);
  std::ranges::copy(enforced.warnings, std::back_inserter(warnings));
  TRY(print(invocation, ChangeReport{.items = enforced.changes,
                                     .warnings = warnings,
                                     .if_none = when_unchanged(node, decision.in_force),
                                     .waits_for = decision.waits_for}));
  return status_after(enforced.changes);
}

Result<ExitStatus> revert(const Invocation& invocation, const Root& /*root*/) {
  act_as("revert");
  const Enforced enforced = TRY(revert_all(invocation.overrides));
  TRY(print(invocation, ChangeReport{false, enforced.changes, enforced.warnings, "Nothing to revert."}));
  return status_after(enforced.changes);
}

Result<ExitStatus> set_up(const Invocation& invocation, const Root& root) {
  MigrationOptions options{.purpose = invocation.undoes ? Purpose::kUndo : Purpose::kSetup,
                           .to = MigrationTarget::kNobody,
                           .dry_run = invocation.dry_run,
                           .force = invocation.force,
                           .for_low_latency = invocation.for_low_latency};
  options.from = TRY(read_file_to_convert(invocation));
  if (!invocation.json)
    options.announce = [](const std::vector<std::string>& steps) {
      (void)write_to(stdout, steps_as_text(steps) + '\n');
    };
  return run_migration(invocation, root, options);
}

Result<ExitStatus> change_policy(const Invocation& invocation, const Root& root) {
  return run_migration(invocation, root,
                       {.to = invocation.migration_target, .dry_run = invocation.dry_run, .force = invocation.force});
}

Result<ExitStatus> serve(const Invocation& invocation, const Root& /*root*/) {
  return run_service(invocation.overrides).map([] { return kExitOk; });
}

}  // namespace coreward
