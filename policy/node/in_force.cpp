#include "policy/node/in_force.h"

#include "policy/node/driver_choice.h"
#include "policy/node/spare_pids.h"
#include "policy/plan/budget.h"
#include "policy/plan/plan_cgroups.h"
#include "policy/plan/plan_in_force.h"
#include "policy/plan/unknown.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// Drops each value that `yields` where the administrator had set one before us.
void yield_to_administrator(const Inputs& node, Plan& plan) {
  std::erase_if(plan.desired, [&](const Desired& desired) {
    if (!desired.yields) return false;
    // Once we have written the file, only the undo log knows what it held.
    const UndoEntry* const entry = node.undo ? node.undo->find(desired.resource) : nullptr;
    const std::optional<Value> first = entry != nullptr ? entry->earlier : value_in(node.values, desired.resource);
    if (!first || *first == Value(row_of(desired.kind(), node.version).initial)) return false;
    // If the log is damaged, a file that holds the planned value counts as ours.
    return node.undo || *first != desired.value;
  });
}

// Also true if cpu_manager_state cannot be read, since that answer leaves the cpusets alone.
bool may_run_static_policy(const Inputs& node) {
  return !node.checkpoint || (*node.checkpoint && (*node.checkpoint)->is_static != false);
}

// A kubelet that only its process describes has not left the node while it restarts: its pods still run.
Settings while_kubelet_restarts(Settings settings, const KubeletBaseline& last) {
  settings.kubelet = last.last_seen;
  settings.unknown_kubelet.reset();
  if (!last.last_seen) settings.unknown_kubelet = "the kubelet is not running, and no file tells its settings";
  return settings;
}

// Why there must be a kubelet although none was found: somebody else has built the pods' tree and limited its memory.
std::optional<std::string> trace_of_a_kubelet(const Inputs& node, const Settings& settings) {
  for (const CgroupName& pods : possible_pods_cgroups(settings.cgroup_root())) {
    const Resource limit{Kind::kMemory, pods.path};
    const Value value = value_in(node.values, limit).value_or(kUnlimited);
    if (!std::holds_alternative<std::uint64_t>(value) || value == Value(kUnlimited)) continue;
    if (!node.undo || node.undo->find(limit) == nullptr)
      return "a kubelet has set up " + printable(pods.path) + ", and neither its process nor its files were found";
  }
  return std::nullopt;
}

struct Planned {
  Setting<CgroupDriver> driver;
  Plan plan;
};

Result<Planned> plan_for(const Machine& machine, const Settings& settings, const Inputs& node, CgroupVersion version,
                         const Baseline& baseline) {
  Diagnostics warnings;
  const Setting<CgroupDriver> driver = choose_driver(node, settings, warnings);
  Plan plan = TRY(plan_cgroups(machine, settings, {version, {driver.value, node.systemd_is_init}}, baseline));
  plan.warnings.insert(plan.warnings.end(), warnings.begin(), warnings.end());
  if (plan.places_containers) yield_to_administrator(node, plan);
  if (plan.spares_pids) fit_pids_limit_to_use(node, plan);
  return Planned{driver, std::move(plan)};
}

// The kubelet's settings with the policy of its checkpoint, if its files name the other one.
std::optional<KubeletSettings> as_checkpointed(const Settings& settings, const Inputs& node) {
  if (!settings.kubelet || node.is_from_process) return std::nullopt;
  const CpuCheckpoint* const saved = node.checkpoint && *node.checkpoint ? &**node.checkpoint : nullptr;
  const std::optional<bool> is_static = saved != nullptr && !saved->is_damaged ? saved->is_static : std::nullopt;
  if (!is_static || *is_static == settings.kubelet->static_policy.value) return std::nullopt;
  if (node.last && node.last->started_with && node.last->started_with->static_policy.value == *is_static)
    return with_cpu_policy_of(*node.last->started_with, *settings.kubelet);
  KubeletSettings kubelet = *settings.kubelet;
  kubelet.static_policy = {*is_static, "the kubelet's cpu_manager_state"};
  kubelet.cpu_options = {};
  return kubelet;
}

// A kubelet that refuses its checkpoint exits before it touches a container, so whoever pinned them before goes on.
void keep_checkpointed_policy(const Machine& machine, const Inputs& node, const Baseline& baseline,
                              const KubeletSettings& checkpointed, Decision& decision) {
  const bool is_static = checkpointed.static_policy.value;
  decision.checkpoint_overrules = true;
  decision.warnings.push_back(
      {"stale-cpu-manager-state",
       std::string("the kubelet's files and its cpu_manager_state name different CPU policies, so it cannot start; ") +
           (is_static ? "static" : "none") + " stays in force, and `coreward doctor` says how to mend that"});
  // The next decision needs it, and no kubelet that starts meanwhile will last.
  if (!decision.pending) decision.kubelet_baseline.started_with = checkpointed;
  if (decision.settings.kubelet->static_policy.value == is_static) return;
  decision.settings.kubelet = checkpointed;
  const Result<Planned> kept = plan_for(machine, decision.settings, node, decision.next.version, baseline);
  decision.in_force = !kept              ? hold_kubelet_values(decision.next, /*runs_static_policy=*/true)
                      : decision.pending ? hold_kubelet_values(kept->plan, is_static)
                                         : until_kubelet_restarts(kept->plan, decision.next);
}

// The machine and the settings that give the pools under which these containers were placed.
std::pair<Machine, Settings> as_placed(Machine machine, Settings settings, const Placement& placement) {
  constexpr const char* kOrigin = "the earlier settings, by pods.keep_exclusive";
  const CpuSet isolated = machine.kernel_isolated & machine.online;
  machine.ignore_isolcpus = isolated.intersects(placement.shared_pool | placement.reserved);
  settings.own.pods.placement = {true, kOrigin};
  settings.own.reserved_count.reset();
  settings.own.reserved_cpus = {placement.reserved, kOrigin};
  settings.own.isolated.exclusive = {!placement.isolated_pool.empty(), kOrigin};
  if (placement.containers_in(Pool::kIsolated) > 0 || !placement.isolated_pool.empty())
    settings.own.isolated.offer = {placement.isolated_pool.empty(), kOrigin};
  return {std::move(machine), std::move(settings)};
}

void leave_cpusets_alone(Plan& plan, const Error& why) {
  plan.restores_unlisted = false;
  std::erase_if(plan.desired, [](const Desired& desired) { return desired.kind() == Kind::kCpus; });
  plan.warnings.push_back(
      {"state-unusable",
       why.message + "; under pods.keep_exclusive, no cpuset of the host changes until the service has saved it anew"});
}

// The plan has gone by the machine as it is now, which hotplug may have changed since the baseline was taken.
void hold_what_follows_baseline(Plan& plan, const Error& error) {
  const std::string why = error.message + ", so what goes by the capacity or by picked CPUs stays as it is";
  const bool has_picked_cpus = !plan.baseline.counted.empty() || !plan.baseline.kubelet_picked.empty();
  for (Desired& desired : plan.desired) {
    const bool is_of_pods = plan.pods_cgroup && desired.resource.subject == plan.pods_cgroup->path;
    // The weights that yield are in proportion to the pods'.
    const bool follows_capacity = (is_of_pods && is_among(kAmountKinds, desired.kind())) || desired.yields;
    if (follows_capacity || (has_picked_cpus && desired.kind() == Kind::kCpus)) desired.held_because = why;
  }
  plan.restores_unlisted = false;
  plan.warnings.push_back({kNodeUnreadable, why});
}

// The CPUs that the new pools take from the old ones, or nothing if they can go now.
std::optional<CpuSet> cpus_to_withhold(const Machine& machine, const Inputs& node, const Placement& placement,
                                       const Decision& decision) {
  const PlacementRules rules = make_placement_rules(machine, decision.in_force.pools, decision.settings);
  CpuSet in_use;
  CpuSet leaving = (placement.shared_pool | placement.isolated_pool) - rules.assignable();
  for (const auto& [uid, pod] : placement.pods) {
    for (const auto& [id, container] : pod.running) {
      in_use |= container.own();
      leaving |= container.isolated - rules.offered;
    }
  }
  leaving &= machine.online;
  // The plugin is told first, since it could give one of these CPUs away between this look and the change.
  const bool plugin_knows = !node.is_service || !placement.inactive.empty() || placement.withheld.includes(leaving);
  return !leaving.intersects(in_use) && plugin_knows ? std::nullopt : std::optional(leaving);
}

// Keeps the earlier pools in force for as long as the new settings would take a CPU from a running container. A TOML
// that has lost pods.placement would too. One that sets it to false is obeyed at once, as the way to stop placing.
void wait_for_containers(const Machine& machine, const Inputs& node, const Baseline& baseline, Decision& decision) {
  const Plan& wanted = decision.in_force;
  if (!decision.settings.own.pods.keeps_exclusive() || wanted.has_static_policy) return;
  if (!wanted.places_containers && (!wanted.restores_unlisted || decision.settings.own.pods.placement)) return;
  if (!node.placement && wanted.places_containers)
    return leave_cpusets_alone(decision.in_force, node.placement.error());
  if (node.placed() == nullptr) return;
  const Placement& placement = *node.placed();
  decision.waits_for = moves_under(wanted, machine, decision.settings, placement);
  std::erase_if(decision.waits_for, [](const Move& move) { return !move.loses_own_cpus; });
  if (!wanted.places_containers && decision.waits_for.empty()) return;
  std::optional<CpuSet> leaving =
      wanted.places_containers ? cpus_to_withhold(machine, node, placement, decision) : CpuSet();
  if (!leaving) return;

  auto [earlier_machine, earlier_settings] = as_placed(machine, decision.settings, placement);
  Result<Planned> earlier = plan_for(earlier_machine, earlier_settings, node, wanted.version, baseline);
  if (!earlier) {
    decision.waits_for.clear();
    return;
  }
  Plan plan = std::move(earlier->plan);
  if (decision.pending)
    plan = wanted.restores_unlisted ? until_kubelet_restarts(plan, decision.next) : hold_kubelet_values(plan, false);
  plan.warnings = wanted.warnings;
  plan.baseline = wanted.baseline;
  decision.in_force = std::move(plan);
  decision.settings = std::move(earlier_settings);
  decision.withheld = *std::move(leaving);
}

}  // namespace

Diagnostics Decision::all_warnings(const Plan& plan) const {
  Diagnostics all = warnings;
  all.insert(all.end(), plan.warnings.begin(), plan.warnings.end());
  if (in_force.quiet) all.insert(all.end(), in_force.quiet->warnings.begin(), in_force.quiet->warnings.end());
  return all;
}

Result<Decision> decide_on_host(const Inputs& node, CgroupVersion version) {
  const Machine& machine = node.machine;
  const Settings& settings = node.settings;
  const std::optional<KubeletBaseline>& last = node.last;
  const std::optional<KubeletRun>& kubelet = node.kubelet;
  const KubeletSince since = !kubelet                           ? KubeletSince::kNone
                             : last && last->kubelet == kubelet ? KubeletSince::kSame
                                                                : KubeletSince::kNew;
  const Baseline baseline = last ? next_baseline(machine, last->capacity, since) : Baseline::of(machine);

  Decision decision;
  decision.warnings = node.warnings;
  const bool is_restarting = !kubelet && last && last->is_from_process && driver_in_use(node, settings);
  decision.settings = is_restarting ? while_kubelet_restarts(settings, *last) : settings;
  if (!decision.settings.kubelet && !decision.settings.unknown_kubelet)
    decision.settings.unknown_kubelet = trace_of_a_kubelet(node, settings);
  const std::optional<KubeletSettings> checkpointed = is_restarting ? std::nullopt : as_checkpointed(settings, node);
  Result<Planned> planned = plan_for(machine, decision.settings, node, version, baseline);
  // Our TOML may fit placement alone, and must not count as broken because of files with which no kubelet starts.
  if (!planned && checkpointed && !checkpointed->static_policy.value && settings.own.pods.places()) {
    decision.settings.kubelet = checkpointed;
    planned = plan_for(machine, decision.settings, node, version, baseline);
  }
  Planned next = TRY(std::move(planned));
  decision.driver = next.driver;
  decision.in_force = decision.next = std::move(next.plan);
  if (kubelet)
    decision.kubelet_baseline = {
        .kubelet = kubelet, .started_with = settings.kubelet, .kubelet_files = node.kubelet_files};
  decision.kubelet_baseline.is_from_process = node.is_from_process || is_restarting;
  if (decision.kubelet_baseline.is_from_process) decision.kubelet_baseline.last_seen = decision.settings.kubelet;

  const std::optional<std::string>& changed = node.changed_file;
  if (since == KubeletSince::kSame && last->started_with) {
    // k3s generates settings for itself after it starts, so settings that differ while no file does are not pending.
    decision.pending = last->started_with != settings.kubelet && (changed || last->kubelet_files != node.kubelet_files);
    if (decision.pending) {
      decision.kubelet_baseline = *last;
      decision.settings.kubelet = last->started_with;
      // This fails if our TOML has been changed to go with the new files, and no longer fits the old.
      const Result<Planned> running = plan_for(machine, decision.settings, node, version, baseline);
      decision.in_force = running ? until_kubelet_restarts(running->plan, decision.next)
                                  : hold_kubelet_values(decision.next, last->started_with->static_policy.value);
    }
  } else if (changed) {
    decision.pending = true;
    decision.kubelet_baseline.started_with.reset();
    decision.in_force = hold_kubelet_values(decision.next, may_run_static_policy(node));
  }
  if (decision.pending) {
    decision.warnings.push_back(
        {"kubelet-pending",
         (changed ? printable(*changed) : "the kubelet's configuration") +
             " changed after the kubelet started; the change is pending until the kubelet's next start"});
  }
  if (checkpointed) keep_checkpointed_policy(machine, node, baseline, *checkpointed, decision);
  if (node.kubelet_may_be_hidden) {
    // It may run with other settings than its files have now, and what we knew of it counts again once it is found.
    decision.in_force = hold_kubelet_values(decision.in_force, may_run_static_policy(node));
    decision.kubelet_baseline = last.value_or(KubeletBaseline());
  }
  wait_for_containers(machine, node, baseline, decision);
  for (const Move& move : decision.waits_for) {
    decision.warnings.push_back({"change-waits", "a change of the settings waits for " + move.label() +
                                                     " to end, since it would move that container off CPU " +
                                                     move.from.str()});
  }
  if (!node.last_is_known) hold_what_follows_baseline(decision.in_force, node.last_is_known.error());
  if (node.essentials_only) decision.in_force = essentials_of(decision.next);
  decision.kubelet_baseline.capacity = decision.in_force.baseline;
  decision.kubelet_baseline_changed =
      decision.kubelet_baseline != last && !node.kubelet_may_be_hidden && node.last_is_known;
  return decision;
}

}  // namespace coreward
