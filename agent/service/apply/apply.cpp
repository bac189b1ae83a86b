#include "agent/service/apply/apply.h"

#include <algorithm>
#include <cerrno>

#include <unistd.h>

#include "agent/inputs/config/own_config.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/inputs/kubelet/unit_drop_ins.h"
#include "agent/inputs/node/host_units.h"
#include "agent/service/apply/journal.h"
#include "agent/state/annotations_file.h"
#include "agent/state/baseline_file.h"
#include "agent/state/daemons_file.h"
#include "agent/state/last_good.h"
#include "agent/state/migration_file.h"
#include "agent/state/peaks_file.h"
#include "agent/state/placement_file.h"
#include "agent/state/tuning_file.h"
#include "cgroupfs/lost_undo_log.h"
#include "cgroupfs/observe.h"
#include "cgroupfs/state_file.h"
#include "cgroupfs/undo_file.h"
#include "policy/plan/unknown.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

constexpr const char* kLockFile = "/run/coreward/lock";
constexpr const char* kServiceLockFile = "/run/coreward/service.lock";

Result<void> check_can_write(const Hierarchy& hierarchy) {
  if (::geteuid() != 0)
    return system_failure("changing cgroups needs root; `coreward apply --dry-run` shows what would change");
  TRY(hierarchy.is_known());
  if (hierarchy.controllers().empty()) return system_failure("no cgroup controller is mounted at /sys/fs/cgroup");
  return {};
}

// Only another holder is a reason to stop. Where /run cannot be written, nobody else has the lock either.
Result<Descriptor> lock(Kernel& kernel, const char* file, std::chrono::milliseconds patience) {
  Result<Descriptor> held = kernel.lock_file(file, patience);
  if (!held && held.error().error_number != EWOULDBLOCK) return Descriptor();
  return held;
}

// What the cgroups tell takes the place of a file that cannot be used.
void rebuild_if_lost(Kernel& kernel, const Inputs& inputs, const Plan& plan, UndoLog& log) {
  if (inputs.undo) return;
  log.merge(rebuild_undo_log(kernel.root(), kernel.hierarchy(), plan));
  if (log.may_be_saved) log.may_be_saved = kernel.keep_damaged(kRecordFile);
}

Enforced enforce_and_end_placement(Kernel& kernel, const Node& node, const Plan& plan, UndoLog log,
                                   const EnforceOptions& options) {
  const bool lacks_containers = log.lacks_containers;
  Enforced enforced = enforce(kernel, plan, std::move(log), node.machine, options);
  if (!plan.ends_placement() || !node.root.exists(kPlacementFile)) return enforced;

  const bool log_is_saved = enforced.warnings.empty();
  if (log_is_saved || in_sync(enforced.changes)) (void)kernel.remove_path(kPlacementFile);
  if (!lacks_containers) return enforced;
  for (const CgroupName& pods : possible_pods_cgroups(node.config.settings.cgroup_root()))
    std::ranges::move(containers_of_unknown_origin(node.root, node.hierarchy, pods.path),
                      std::back_inserter(enforced.changes));
  return enforced;
}

// A collector would go on serving the figures. The service may have run with earlier settings than the files have now.
Result<void> remove_metrics(Kernel& kernel, const Node& node) {
  const std::optional<std::vector<TextFile>> files = load_last_good(node.root).value_or(std::nullopt);
  const OwnSettings last = files ? parse_own_settings(*files).value_or(OwnSettings()) : OwnSettings();
  for (const MaybeSetting<std::string>& file : {node.own().metrics_file, last.metrics_file}) {
    if (!file || !file->value.empty()) TRY(kernel.remove_path(file ? file->value : kDefaultMetricsFile));
  }
  return {};
}

Result<void> save_baseline(Kernel& kernel, const Decision& decision) {
  const bool has_nothing_to_keep = decision.in_force.cgroups.empty() && !decision.kubelet_baseline.is_from_process;
  if (!decision.kubelet_baseline_changed || has_nothing_to_keep) return {};
  return save_state(kernel, kBaselineFile, format_baseline(decision.kubelet_baseline));
}

}  // namespace

Result<Descriptor> take_lock(Kernel& kernel) { return lock(kernel, kLockFile, std::chrono::seconds(10)); }

Result<Descriptor> become_the_service(Kernel& kernel) {
  TRY(check_can_write(kernel.hierarchy()));
  Result<Descriptor> held = lock(kernel, kServiceLockFile, std::chrono::seconds(2));
  if (!held) return bad_input("the service is already running; see `systemctl status coreward`");
  return held;
}

bool service_is_running() {
  return Root().exists(kServiceLockFile) && !lock(*make_live_kernel({}), kServiceLockFile, {});
}

Result<bool> discard_cpu_state_left_by_migration(Kernel& kernel, const Node& node) {
  const std::optional<KubeletSettings>& kubelet = node.config.settings.kubelet;
  if (node.config.kubelet_run || tells_of_unknown(node.config.warnings) || !kubelet ||
      !node.root.exists(kMigrationFile))
    return false;
  const Result<Descriptor> no_migration = lock(kernel, kMigrationLockFile, {});
  if (!no_migration) return false;
  const std::optional<CpuManagerState> state = TRY(read_cpu_manager_state(node.root, node.config.cpu_state_file()));
  if (!state || state->is_static() == kubelet->static_policy.value) return false;
  return kernel.remove_path(node.config.cpu_state_file()).map([] { return true; });
}

Result<Enforced> carry_out(Kernel& kernel, const Node& node, const Inputs& inputs, const Decision& decision,
                           const EnforceOptions& options) {
  const Plan& plan = decision.in_force;
  const bool writes = !node.only_observes();
  if (writes && decision.driver.value == CgroupDriver::kSystemd && !inputs.systemd_is_init && !plan.cgroups.empty())
    return bad_input(decision.driver.origin + ": the systemd driver needs systemd, which is not running; use cgroupfs");
  std::vector<Result<void>> saved;
  if (plan.covers(Part::kHost))
    saved = {save_baseline(kernel, decision), writes ? remember_daemons(kernel, plan) : Result<void>()};

  Enforced enforced;
  if (writes) {
    UndoLog log = decision.undo;
    rebuild_if_lost(kernel, inputs, plan, log);
    enforced = enforce_and_end_placement(kernel, node, plan, std::move(log), options);
  } else {
    enforced.changes = TRY(survey(node.root, node.hierarchy, plan, /*force=*/false));
    std::erase_if(enforced.changes, [](const Change& change) { return change.outcome == Outcome::kInPlace; });
  }
  for (const Result<void>& one : saved) {
    if (!one) enforced.warnings.push_back({"state-not-saved", one.error().message});
  }
  return enforced;
}

Result<Applied> apply_once(const Node& node, bool force) {
  const Parts parts{Part::kHost, Part::kQuiet};
  const std::unique_ptr<Kernel> kernel = make_live_kernel(node.hierarchy);
  // The first apply since the boot plans before it locks, so that a bad configuration leaves no trace, not even the
  // lock's file.
  const bool is_first = !node.root.exists(kLockFile);
  TRY(is_first ? node.hierarchy.is_known() : check_can_write(node.hierarchy));
  Descriptor held = is_first ? Descriptor() : TRY(take_lock(*kernel));
  const Inputs inputs = read_inputs(node, parts);
  Decision decision = TRY(make_plan(inputs));
  if (is_first) {
    TRY(check_can_write(node.hierarchy));
    held = TRY(take_lock(*kernel));
    // Another apply has come in between.
    const bool is_overtaken =
        node.root.exists(kBaselineFile) != inputs.last.has_value() || node.root.exists(kRecordFile);
    if (is_overtaken && held) {
      held = Descriptor();
      return apply_once(node, force);
    }
  }
  Enforced enforced = TRY(carry_out(*kernel, node, inputs, decision, {.force = force}));
  // A journal that is far behind makes us wait, and the service should not wait with us.
  held = Descriptor();
  log_changes(enforced);
  return Applied{std::move(decision), std::move(enforced)};
}

Result<Enforced> revert_all(const ConfigOverrides& overrides) {
  const std::unique_ptr<Kernel> kernel = make_live_kernel(Hierarchy::detect(Root()));
  TRY(check_can_write(kernel->hierarchy()));
  Enforced enforced = TRY(revert_all(*kernel, overrides));
  log_changes(enforced);
  return enforced;
}

Result<Enforced> revert_all(Kernel& kernel, const ConfigOverrides& overrides) {
  const Result<Descriptor> no_service = lock(kernel, kServiceLockFile, {});
  if (!no_service)
    return bad_input("the service is running, and would undo a revert at once; stop it first: systemctl stop coreward");
  const Descriptor held = TRY(take_lock(kernel));
  Machine machine = TRY(read_machine(kernel.root()));
  Node node{kernel.root(), std::move(machine), kernel.hierarchy(), {}};
  // A kubelet may have joined since the log was written, and then its values stay too.
  Result<Config> config = load_config(node.root, overrides);
  if (config) node.config = *std::move(config);
  node.config.settings.own.quiet = {};
  const Inputs inputs = read_inputs(node, {Part::kHost, Part::kQuiet});
  Plan current = make_plan(inputs).value_or(Decision()).in_force;
  current.restores_unlisted = true;
  current.places_containers = false;

  Diagnostics warnings;
  UndoLog log = undo_log_for(inputs, current, warnings);
  TRY(blame("nothing was reverted", log.may_be_saved));
  rebuild_if_lost(kernel, inputs, current, log);
  const Changes doubtful =
      inputs.undo ? Changes() : limits_of_unknown_origin(node.root, node.hierarchy, current, log, node.machine.online);
  const Plan plan = plan_to_revert(inputs, current, log);
  if (plan.quiet) std::ranges::copy(plan.quiet->warnings, std::back_inserter(warnings));
  Enforced enforced = enforce_and_end_placement(kernel, node, plan, log, {});
  // The report has the order in which they were undone.
  std::ranges::stable_partition(enforced.changes, &Change::is_quiet);
  enforced.warnings.insert(enforced.warnings.begin(), warnings.begin(), warnings.end());
  enforced.changes.insert(enforced.changes.end(), doubtful.begin(), doubtful.end());
  TRY(remove_metrics(kernel, node));
  for (const char* file :
       {kBaselineFile, kLastGoodFile, kLastingGoodFile, kDaemonsFile, kTuningFile, kAnnotationsFile, kPeaksFile}) {
    if (node.root.exists(file)) TRY(kernel.remove_path(file));
  }
  if (has_cgroups_drop_in(node.root)) return enforced;
  for (const Cgroup& cgroup : current.cgroups) {
    const auto logged = log.cgroups.find(cgroup.name.path);
    if (cgroup.role == Role::kPods || !cgroup.kubelet_needs || logged == log.cgroups.end() || !logged->second.is_ours)
      continue;
    enforced.warnings.push_back(
        {"kubelet-needs-cgroup", "the kubelet enforces " + cgroup.name.path +
                                     ", which only coreward creates; without coreward it will not "
                                     "start after a reboot, unless `coreward before-removal` leaves that to systemd"});
  }
  return enforced;
}

}  // namespace coreward
