// One pass of the loop: read, plan, enforce, and take in what came of it.
#include <algorithm>

#include "agent/inputs/kubelet/kubelet_process.h"
#include "agent/service/apply/apply.h"
#include "agent/service/loop.h"
#include "agent/service/watched_paths.h"
#include "agent/state/last_good.h"
#include "agent/state/placement_file.h"
#include "policy/plan/unknown.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetryAfterFailure = 5s;
constexpr auto kRetryAfterFullDisk = 30s;
// A file can change with no event, as under a new mount. Reading the topology and all files again costs more than a
// pass, so it is done seldom, and so is a pass for quiet CPUs that the probe does not ask for.
constexpr auto kRereadAnyway = 10min;
// Something may have changed before its watch began, so we look once more.
constexpr auto kAfterNewWatch = 200ms;
// irqbalance 1.9.2 can place interrupts once more by its old bans, up to two of its rounds after it was told.
constexpr auto kIrqbalanceLag = 25s;

Changes changes_of(Part part, Changes changes) {
  std::erase_if(changes, [part](const Change& change) { return change.part != part; });
  return changes;
}

}  // namespace

void Loop::pass(const Parts& parts) {
  const bool has_host = parts.contains(Part::kHost);
  if (parts.empty() || (!has_host && !usable_.node)) return;
  const Result<void> outcome = plan_and_enforce(parts);
  reader_.release();
  kernel_.reset(kernel_.hierarchy());
  if (!outcome) {
    probe_.reset();
    for (const Part part : parts) mark(stale_of(part), kRetryAfterFailure);
    reporter_.fail(parts, outcome.error());
  }
  if (has_host) {
    host_failed_ = !outcome || could_not_read();
    if (host_failed_) mark(Stale::kHost, kRetryAfterFailure);
    reporter_.take_configuration(usable_);
  }
  reporter_.end_pass(parts);
}

// After a restart the runtime must wait neither for the pass nor for an `apply` that holds the lock.
void Loop::start_plugin_early() {
  const bool takes_over = events_.has_inherited_connection();
  // The plugin needs nothing of the plan for quiet CPUs, which takes longest to read.
  if (const std::optional<Decision> first = reread({Part::kHost})) plugin_.steer(*usable_.node, *first);
  events_.close_inherited_connection();
  if (!takes_over) return;
  // Its first report is there at once, so neither this pass nor `status` sees a gap.
  Parts stale;
  take_report(stale);
  for (const Part part : stale) mark(stale_of(part), 0s);
}

Result<void> Loop::plan_and_enforce(const Parts& parts) {
  const bool has_host = parts.contains(Part::kHost);
  if (has_host && !usable_.node && (events_.has_inherited_connection() || kernel_.root().exists(kPlacementFile)))
    start_plugin_early();
  const Descriptor lock = TRY(take_lock(kernel_));
  std::optional<Decision> decision = has_host ? reread(parts) : std::nullopt;
  if (has_host) save_good_settings();
  if (!usable_.node) return {};
  const Node& node = *usable_.node;
  kernel_.reset(node.hierarchy);
  if (!decision) decision = TRY(plan(node, parts));

  // The plugin must be silent before a pass undoes its work, and its last replies may change what there is to undo.
  if (has_host && plugin_.must_stop_for(node, *decision)) {
    plugin_.stop();
    decision = TRY(plan(node, parts));
  }
  // A plugin that has just been replaced must not wait for the writes either.
  if (has_host && !plugin_.runs() && node.root.exists(kPlacementFile)) plugin_.steer(node, *decision);

  EnforceOptions options{.asks_systemd = inputs_changed_, .returned = has_host ? returned_ : CpuSet()};
  options.is_outdated = [this] { return plugin_.has_overtaken(); };
  // Earlier trouble says nothing once the inputs have changed. A kubelet widens cpusets at every start, which is no
  // fight.
  if (has_host && (inputs_changed_ || kubelet_ != decision->kubelet_baseline.kubelet)) backoff_[Part::kHost].forget();
  for (const Part part : parts) options.postponed.merge(backoff_[part].postponed(events_.now()));
  const Enforced enforced = TRY(carry_out(kernel_, node, reader_.inputs(), *decision, options));
  take_in(*decision, enforced);
  return {};
}

Result<Decision> Loop::plan(const Node& node, const Parts& parts) {
  TRY(node.hierarchy.is_known());
  if (parts.contains(Part::kQuiet)) {
    // These come before the reading, so that no change falls between the two.
    const bool is_on = node.own().quiet.is_enabled();
    events_.listen_to_devices(is_on);
    (void)events_.watch(Event::kQuietFiles, is_on ? quiet_paths(node) : std::set<std::string>());
    probe_.reset();
    if (is_on) probe_.emplace(node.root);
  }
  return make_plan(reader_.read(node, parts, &plugin_.state()));
}

// No event tells when a read of /proc or /sys works again.
bool Loop::could_not_read() const {
  if (usable_.fault && usable_.fault->fault == Fault::kSystem) return true;
  return usable_.node &&
         (tells_of_unknown(usable_.node->config.warnings) || !usable_.node->machine.unreadable_capacity.empty());
}

// Reads the machine and the files again if that is due. Returns the decision that showed them to be usable.
std::optional<Decision> Loop::reread(const Parts& parts) {
  // The kubelet's settings, and what is safe to fall back on, depend on the kubelet that runs.
  const std::optional<KubeletRun> known = usable_.node ? usable_.node->config.kubelet_run : std::nullopt;
  const bool is_due = std::exchange(must_reread_, false) || usable_.fault || could_not_read();
  const Result<std::optional<KubeletRun>> found = is_due ? known : search_for_kubelet(kernel_.root(), known);
  if (!is_due && found && *found == known) return std::nullopt;

  usable_ = read_usable_node(kernel_.root(), overrides_, usable_, [&](const Node& node) { return plan(node, parts); });
  const Result<bool> is_newly_watched = events_.watch(Event::kFiles, usable_.watched);
  files_trusted_until_ = events_.now() + (is_newly_watched == false ? kRereadAnyway : 0min);
  if (is_newly_watched == true) mark(Stale::kFiles, kAfterNewWatch);
  if (!is_newly_watched) reporter_.condition(Part::kHost, {"service", is_newly_watched.error().message});
  if (usable_.fault) migrate_last_good(kernel_);
  if (!usable_.fault) unsaved_settings_ = usable_.node->config.own_files;
  return std::exchange(usable_.decision, std::nullopt);
}

// It tries at each pass until that works, or a restart on a broken file would go back to older settings.
void Loop::save_good_settings() {
  const Result<void> saved = unsaved_settings_ ? save_last_good(kernel_, *unsaved_settings_) : Result<void>();
  if (saved) unsaved_settings_.reset();
  if (!saved) reporter_.condition(Part::kHost, {"state-not-saved", saved.error().message});
}

void Loop::take_in(const Decision& decision, const Enforced& enforced) {
  const Plan& plan = decision.in_force;
  reporter_.take(*usable_.node, decision, enforced);
  // What this pass has read puts placement in doubt, and only a pass for the host can tell of that.
  if (!plan.covers(Part::kHost) && plugin_.knows_containers() && !plan.places_containers) mark(Stale::kHost, 0s);
  for (const Part part : plan.parts) {
    // The undo log may lack what no write was needed for, such as a new interrupt that has inherited our mask.
    if (!enforced.warnings.empty()) mark(stale_of(part), kRetryAfterFullDisk);
    Changes changes = changes_of(part, enforced.changes);
    // Units beside a pinned daemon come and go under ever new names, so confining one is no fight.
    std::erase_if(
        changes, [&](const Change& change) { return change.outcome == Outcome::kChanged && is_passing(plan, change); });
    if (!usable_.node->only_observes()) backoff_[part].learn(changes, events_.now());
    if (const std::optional<Instant> look = backoff_[part].next_look(events_.now()))
      mark(stale_of(part), *look - events_.now());
  }
  if (plan.covers(Part::kContainers)) {
    (void)events_.watch(Event::kQuotas, lifted_quota_paths(usable_.node->hierarchy, plan));
    // A pass that was overtaken has not seen every container.
    was_overtaken_ = plugin_.has_overtaken();
    if (!was_overtaken_)
      reporter_.metrics.containers_in_sync = in_sync(changes_of(Part::kContainers, enforced.changes));
  }
  if (plan.covers(Part::kHost)) follow_host(decision, enforced);
  const std::optional<CpuOwners> owners = decision.owners ? std::optional(*decision.owners) : std::nullopt;
  if (plan.covers(Part::kQuiet)) {
    quiet_for_ = owners;
    follow_quiet(decision, changes_of(Part::kQuiet, enforced.changes));
  } else if (owners != quiet_for_ && usable_.node->own().quiet.is_enabled()) {
    mark(Stale::kQuiet, 0s);
  }
}

void Loop::follow_host(const Decision& decision, const Enforced& enforced) {
  const Node& node = *usable_.node;
  inputs_changed_ = false;
  // No event tells when a read works again.
  if (std::ranges::count(decision.all_warnings(decision.in_force), kNodeUnreadable, &Diagnostic::id) > 0)
    mark(Stale::kHost, kRetryAfterFailure);
  if (!due_.contains(Stale::kAfterHotplug)) returned_ = {};
  waits_for_containers_ = !decision.withheld.empty() || !decision.waits_for.empty();
  // A new kubelet may have read files that sent no inotify event, as under a new mount.
  const std::optional<KubeletRun>& kubelet = decision.kubelet_baseline.kubelet;
  if (std::exchange(kubelet_, kubelet) != kubelet && kubelet) {
    must_reread_ = true;
    if (!changing_since_) mark(Stale::kFiles, 0s);
  }
  if (discard_cpu_state_left_by_migration(kernel_, node).value_or(false))
    reporter_.tell({"migration-unfinished",
                    "removed the cpu_manager_state of the kubelet's earlier policy, since a migration was cut off"});

  const Result<bool> is_newly_watched = events_.watch(Event::kCgroups, cgroup_paths(node, decision.in_force));
  if (is_newly_watched == true) mark(Stale::kHost, 0s);
  if (!is_newly_watched) reporter_.condition(Part::kHost, {"service", is_newly_watched.error().message});
  const std::vector<Change> contested = backoff_[Part::kHost].contested();
  events_.set_fighting(!contested.empty());
  reporter_.take_host(node, decision, enforced, contested, could_not_read());
  plugin_.steer(node, decision);
  if (!plugin_.runs()) (void)events_.watch(Event::kQuotas, {});
}

void Loop::follow_quiet(const Decision& decision, const Changes& changes) {
  const Plan& plan = decision.in_force;
  if (events_.watch(Event::kPartitions, partition_paths(usable_.node->hierarchy, reader_.inputs())) == true)
    mark(Stale::kQuiet, kAfterNewWatch);
  const std::optional<Placement>& placement = plugin_.state().placement;
  for (const Change& change : changes) {
    // The cgroups of the QoS classes stand in for a partition. The plugin hands out no CPU that one has, and a pass for
    // the host makes it look again.
    if (change.outcome == Outcome::kChanged && is_for_partitions(change.resource.kind) && placement)
      mark(placement->stranded.empty() ? Stale::kContainers : Stale::kHost, 0s);
    if (change.outcome == Outcome::kChanged && change.resource.kind == Kind::kIrqbalanceCpus &&
        !plan.quiet->cpus.empty()) {
      irqbalance_has_heard_at_ = events_.now() + kIrqbalanceLag;
      mark(Stale::kInterrupts, kAfterNewWatch);
    }
    // The next plan lists it with what stays.
    if (change.outcome == Outcome::kUnmovable) mark(Stale::kQuiet, 1s);
  }
  if (!probe_ || !plan.quiet || !plan.quiet->is_complete || !in_sync(changes)) return probe_.reset();
  probe_->expect(plan);
  probe_trusted_until_ = events_.now() + kRereadAnyway;
}

}  // namespace coreward
