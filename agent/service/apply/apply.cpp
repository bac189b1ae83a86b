#include "agent/service/apply/apply.h"

#include <algorithm>
#include <cerrno>

#include <unistd.h>

#include "agent/inputs/config/own_config.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/inputs/kubelet/unit_drop_ins.h"
#include "agent/inputs/node/host_units.h"
#include "agent/state/baseline_file.h"
#include "agent/state/daemons_file.h"
#include "agent/state/last_good.h"
#include "agent/state/migration_file.h"
#include "agent/state/tuning_file.h"
#include "agent/state/usable_record.h"
#include "cgroupfs/files.h"
#include "cgroupfs/lost_record.h"
#include "cgroupfs/record_file.h"
#include "cgroupfs/state_file.h"
#include "policy/plan/unknown.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

constexpr const char* kLockFile = "/run/coreward/lock";
constexpr const char* kServiceLockFile = "/run/coreward/service.lock";
constexpr std::chrono::seconds kLockPatience{10};

Result<void> check_can_write(const Hierarchy& hierarchy) {
  if (::geteuid() != 0)
    return system_failure("changing cgroups needs root; `coreward apply --dry-run` shows what would change");
  TRY(hierarchy.is_known());
  if (hierarchy.controllers().empty()) return system_failure("no cgroup controller is mounted at /sys/fs/cgroup");
  return {};
}

// Only another holder is a reason to stop. Where /run cannot be written, nobody else has the lock either.
Result<Descriptor> take_lock(const char* file = kLockFile, std::chrono::milliseconds patience = kLockPatience) {
  Result<Descriptor> lock = make_folder(kStateFolder).and_then([&] { return lock_file(file, patience); });
  if (!lock && lock.error().error_number != EWOULDBLOCK) return Descriptor();
  return lock;
}

Enforced enforce_with(const Node& node, const NodePlan& plan, const UsableRecord& usable, const EnforceOptions& options,
                      const Diagnostics& warnings) {
  Record record = usable.record;
  if (usable.was_damaged && record.may_be_saved) record.may_be_saved = keep_damaged(kRecordFile);
  Enforced enforced = enforce(*make_live_kernel(node.hierarchy), plan, std::move(record), node.machine, options);
  name_workloads(enforced.items, plan, usable.record);
  const bool record_is_saved = enforced.warnings.empty();
  enforced.warnings.insert(enforced.warnings.begin(), warnings.begin(), warnings.end());
  if (!plan.ends_placement() || !node.root.exists(kPlacementFile)) return enforced;

  if (record_is_saved || in_sync(enforced.items)) (void)remove_path(kPlacementFile);
  if (!usable.containers_are_unknown) return enforced;
  for (const CgroupName& pods : possible_pods_cgroups(node.config.settings.cgroup_root()))
    std::ranges::move(containers_of_unknown_origin(node.root, node.hierarchy, pods.path),
                      std::back_inserter(enforced.items));
  return enforced;
}

// A collector would go on serving the figures. The service may have run with earlier settings than the files have now.
Result<void> remove_metrics(const Node& node) {
  const std::optional<std::vector<TextFile>> files = load_last_good(node.root).value_or(std::nullopt);
  const OwnSettings last = files ? parse_own_settings(*files).value_or(OwnSettings()) : OwnSettings();
  for (const MaybeSetting<std::string>& file : {node.config.settings.own.metrics_file, last.metrics_file}) {
    if (!file || !file->value.empty()) TRY(remove_path(file ? file->value : kDefaultMetricsFile));
  }
  return {};
}

// Returns the warnings so far.
Diagnostics save_baseline(const Decision& decision) {
  Diagnostics warnings = decision.all_warnings(decision.in_force);
  const bool has_nothing_to_keep = decision.in_force.cgroups.empty() && !decision.kubelet_baseline.is_from_process;
  if (!decision.kubelet_baseline_changed || has_nothing_to_keep) return warnings;
  const Result<void> saved = save_state(kBaselineFile, format_baseline(decision.kubelet_baseline));
  if (!saved) warnings.push_back({"state-not-saved", saved.error().message});
  return warnings;
}

}  // namespace

Result<Descriptor> become_the_service() {
  TRY(check_can_write(Hierarchy::detect(Root())));
  Result<Descriptor> lock = take_lock(kServiceLockFile, std::chrono::seconds(2));
  if (!lock) return bad_input("the service is already running; see `systemctl status coreward`");
  return lock;
}

bool service_is_running() { return Root().exists(kServiceLockFile) && !take_lock(kServiceLockFile, {}); }

Result<bool> discard_cpu_state_left_by_migration(const Node& node) {
  const std::optional<KubeletSettings>& kubelet = node.config.settings.kubelet;
  if (node.config.kubelet_run || tells_of_unknown(node.config.warnings) || !kubelet ||
      !node.root.exists(kMigrationFile))
    return false;
  const Result<Descriptor> no_migration = take_lock(kMigrationLockFile, {});
  if (!no_migration) return false;
  const std::optional<CpuManagerState> state = TRY(read_cpu_manager_state(node.root, node.config.cpu_state_file()));
  if (!state || state->is_static() == kubelet->static_policy.value) return false;
  return remove_path(node.config.cpu_state_file()).map([] { return true; });
}

Result<Applied> observe_plan(const Node& node) {
  const Descriptor lock = TRY(take_lock());
  Applied applied;
  applied.decision = TRY(decide(node));
  applied.enforced.warnings = save_baseline(applied.decision);
  applied.enforced.items = TRY(compare(node, applied.decision.in_force, /*force=*/false, applied.enforced.warnings));
  std::erase_if(applied.enforced.items, [](const Difference& item) { return item.state == State::kInPlace; });
  return applied;
}

Result<Applied> apply_plan(const Node& node, const EnforceOptions& options) {
  // A bad configuration leaves no trace, not even the lock's file.
  std::optional<Decision> first;
  if (!node.root.exists(kLockFile)) first = TRY(decide(node));
  TRY(check_can_write(node.hierarchy));
  const Descriptor lock = TRY(take_lock());

  // Unless another apply came in between, that decision stands.
  Decision decision = first && !node.root.exists(kBaselineFile) ? *std::move(first) : TRY(decide(node));
  if (decision.driver.value == CgroupDriver::kSystemd && !systemd_is_init(node.root) &&
      !decision.in_force.cgroups.empty()) {
    return bad_input(decision.driver.origin + ": the systemd driver needs systemd, which is not running; use cgroupfs");
  }
  Diagnostics warnings = save_baseline(decision);
  if (const Result<void> saved = remember_daemons(node, decision.in_force); !saved)
    warnings.push_back({"state-not-saved", saved.error().message});
  const UsableRecord usable = usable_record(node.root, node.hierarchy, decision.in_force, warnings);
  Enforced enforced = enforce_with(node, decision.in_force, usable, options, warnings);
  return Applied{std::move(decision), std::move(enforced)};
}

Result<Enforced> apply_containers(const Node& node, const NodePlan& host, const NodePlan& containers,
                                  const EnforceOptions& options) {
  const Descriptor lock = TRY(take_lock());
  Diagnostics warnings;
  const UsableRecord usable = usable_record(node.root, node.hierarchy, host, warnings);
  return enforce_with(node, containers, usable, options, warnings);
}

Result<AppliedQuiet> apply_quiet(const Node& node, const NodePlan& host, QuietHints& hints,
                                 const EnforceOptions& options) {
  const Descriptor lock = TRY(take_lock());
  Diagnostics warnings;
  const UsableRecord usable = usable_record(node.root, node.hierarchy, host, warnings);
  AppliedQuiet applied{.plan = plan_quiet(node, host, usable.record, hints), .enforced = {}};
  if (!applied.plan) return applied;
  if (node.config.settings.own.mode.value == Mode::kObserve) {
    applied.enforced = {.items = compare(*applied.plan, node.machine), .warnings = applied.plan->warnings};
    std::erase_if(applied.enforced.items, [](const Difference& item) { return !item.is_drift(); });
    return applied;
  }
  NodePlan plan;
  plan.version = host.version;
  plan.restores_unlisted = false;
  plan.tunables = applied.plan->tunables;
  applied.enforced = enforce_with(node, plan, usable, options, applied.plan->warnings);
  return applied;
}

Result<Enforced> revert_all(const ConfigOverrides& overrides) {
  Node node = node_without_settings(Root());
  TRY(check_can_write(node.hierarchy));
  const Result<Descriptor> no_service = take_lock(kServiceLockFile, {});
  if (!no_service)
    return bad_input("the service is running, and would undo a revert at once; stop it first: systemctl stop coreward");
  const Descriptor lock = TRY(take_lock());
  node.machine = TRY(read_machine(node.root));

  // A kubelet may have joined since the record was written, and then its values stay too.
  NodePlan current;
  if (Result<Config> config = load_config(node.root, overrides)) {
    node.config = std::move(*config);
    if (const Result<Decision> decision = decide(node)) current = decision->in_force;
  }
  current.version = node.hierarchy.version();
  current.has_static_policy = node.config.settings.kubelet && node.config.settings.kubelet->static_policy.value;
  current.restores_unlisted = true;
  current.places_containers = false;
  Diagnostics warnings;
  const UsableRecord usable = usable_record(node.root, node.hierarchy, current, warnings);
  const Record& record = usable.record;
  TRY(blame("nothing was reverted", record.may_be_saved));
  const std::vector<Difference> doubtful =
      usable.was_damaged ? limits_of_unknown_origin(node.root, node.hierarchy, current, record, node.machine.online)
                         : std::vector<Difference>();
  NodePlan plan = plan_to_revert(current, record);
  node.config.settings.own.quiet = {};
  QuietHints none;
  if (std::optional<QuietPlan> quiet = plan_quiet(node, current, record, none)) {
    plan.tunables = std::move(quiet->tunables);
    std::ranges::move(quiet->warnings, std::back_inserter(warnings));
  }
  Enforced enforced = enforce_with(node, plan, usable, {}, warnings);
  enforced.items.insert(enforced.items.end(), doubtful.begin(), doubtful.end());
  TRY(remove_metrics(node));
  for (const char* file : {kBaselineFile, kLastGoodFile, kLastingGoodFile, kDaemonsFile, kTuningFile}) {
    if (node.root.exists(file)) TRY(remove_path(file));
  }
  if (has_cgroups_drop_in(node.root)) return enforced;
  for (const CgroupPlan& cgroup : current.cgroups) {
    const auto recorded = record.cgroups.find(cgroup.name.path);
    if (cgroup.role == Role::kPods || !cgroup.kubelet_needs || recorded == record.cgroups.end() ||
        !recorded->second.created)
      continue;
    enforced.warnings.push_back(
        {"kubelet-needs-cgroup", "the kubelet enforces " + cgroup.name.path +
                                     ", which only coreward creates; without coreward it will not "
                                     "start after a reboot, unless `coreward before-removal` leaves that to systemd"});
  }
  return enforced;
}

}  // namespace coreward
