#include "agent/node/apply.h"

#include <cerrno>

#include <unistd.h>

#include "agent/node/platform.h"
#include "agent/node/release.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/files.h"
#include "cgroupfs/state_file.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

constexpr const char* kLockFile = "/run/coreward/lock";
constexpr const char* kServiceLockFile = "/run/coreward/service.lock";
constexpr std::chrono::seconds kLockPatience{10};

Result<void> check_can_write(const Hierarchy& hierarchy) {
  if (::geteuid() != 0)
    return system_failure("changing cgroups needs root; `coreward apply --dry-run` shows what would change");
  if (hierarchy.controllers().empty()) return system_failure("no cgroup controller is mounted at /sys/fs/cgroup");
  return {};
}

// Only another holder is a reason to stop. Where /run cannot be written, nobody else has the lock either.
Result<Descriptor> take_lock(const char* file = kLockFile, std::chrono::milliseconds patience = kLockPatience) {
  Result<Descriptor> lock = make_folder(kStateFolder).and_then([&] { return lock_file(file, patience); });
  if (!lock && lock.error().error_number != EWOULDBLOCK) return Descriptor();
  return lock;
}

void end_placement(const Node& node, const Settings& settings, Enforced& enforced) {
  if (!node.root.exists(kPlacementFile)) return;
  const std::vector<Difference> items = release_containers(node.machine, node.hierarchy, settings, enforced.warnings);
  enforced.items.insert(enforced.items.end(), items.begin(), items.end());
}

// A record that had to be rebuilt replaces the damaged one, since the enforcer saves only what it changes.
RebuiltRecord usable_record(const Node& node, const NodePlan& plan, Warnings& warnings) {
  RebuiltRecord usable = record_or_rebuilt(node, plan, warnings);
  if (usable.was_damaged && !plan.cgroups.empty())
    (void)replace_file(kRecordFile, format_record(usable.record, node.hierarchy.version()));
  return usable;
}

// The warnings so far.
Warnings save_baseline(const Decision& decision) {
  Warnings warnings = decision.all_warnings(decision.in_force);
  const bool has_nothing_to_keep = decision.in_force.cgroups.empty() && !decision.kubelet_baseline.is_from_process;
  if (!decision.kubelet_baseline_changed || has_nothing_to_keep) return warnings;
  const Result<void> saved = replace_file(kBaselineFile, format_baseline(decision.kubelet_baseline));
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

Result<Applied> observe_plan(const Node& node) {
  const Descriptor lock = TRY(take_lock());
  Applied applied;
  applied.decision = TRY(decide(node, node.hierarchy.version()));
  applied.enforced.warnings = save_baseline(applied.decision);
  applied.enforced.items = TRY(compare(node, applied.decision, /*force=*/false, applied.enforced.warnings));
  std::erase_if(applied.enforced.items, [](const Difference& item) { return item.state == State::kInPlace; });
  return applied;
}

Result<Applied> apply_plan(const Node& node, const EnforceOptions& options) {
  const CgroupVersion version = node.hierarchy.version();
  // A bad configuration leaves no trace, not even the lock's file.
  std::optional<Decision> first;
  if (!node.root.exists(kLockFile)) first = TRY(decide(node, version));
  TRY(check_can_write(node.hierarchy));
  const Descriptor lock = TRY(take_lock());

  // Unless another apply came in between, that decision stands.
  Decision decision = first && !node.root.exists(kBaselineFile) ? *std::move(first) : TRY(decide(node, version));
  if (decision.driver.value == CgroupDriver::kSystemd && !systemd_is_init(node.root) &&
      !decision.in_force.cgroups.empty()) {
    return bad_input(decision.driver.origin + ": the systemd driver needs systemd, which is not running; use cgroupfs");
  }
  Warnings warnings = save_baseline(decision);
  Enforced enforced = enforce(decision.in_force, usable_record(node, decision.in_force, warnings).record, node.machine,
                              node.hierarchy, options);
  enforced.warnings.insert(enforced.warnings.begin(), warnings.begin(), warnings.end());
  if (decision.in_force.ends_placement()) end_placement(node, decision.settings, enforced);
  return Applied{std::move(decision), std::move(enforced)};
}

Result<Enforced> revert_all(const ConfigOverrides& overrides) {
  Node node = bare_node(Root());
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
    if (const Result<Decision> decision = decide(node, node.hierarchy.version())) current = decision->in_force;
  }
  Warnings warnings;
  const RebuiltRecord usable = usable_record(node, current, warnings);
  const Record& record = usable.record;
  Enforced enforced = enforce(plan_to_revert(current, record), record, node.machine, node.hierarchy, {});
  enforced.items.insert(enforced.items.end(), usable.doubtful.begin(), usable.doubtful.end());
  enforced.warnings.insert(enforced.warnings.begin(), warnings.begin(), warnings.end());
  end_placement(node, node.config.settings, enforced);
  TRY(remove_path(kBaselineFile));
  TRY(remove_path(kLastGoodFile));
  for (const CgroupPlan& cgroup : current.cgroups) {
    if (cgroup.role == Role::kPods || !cgroup.kubelet_needs || !record.contains(cgroup.name.path) ||
        !record.at(cgroup.name.path).created)
      continue;
    enforced.warnings.push_back(
        {"kubelet-needs-cgroup", "the kubelet enforces " + cgroup.name.path +
                                     ", which only coreward creates; without coreward it will not "
                                     "start after a reboot, until that reservation leaves enforceNodeAllocatable"});
  }
  return enforced;
}

}  // namespace coreward
