#include "agent/service/placement_worker.h"

#include "agent/inputs/kubelet/runtime_driver.h"
#include "cgroupfs/state_file.h"
#include "topology/process.h"

namespace coreward {
namespace {

// By then the runtime has carried out a reply's updates, or failed to, which it never tells.
constexpr std::chrono::seconds kAuditDelay{2};
constexpr std::chrono::milliseconds kResizeSettles{50};

PlacementState remembered_state() {
  const Result<std::optional<PlacementState>> state = load_placement(Root());
  if (!state) log({"state-unusable", state.error().message + "; rebuilding it from the runtime"});
  return state.value_or(std::nullopt).value_or(PlacementState());
}

// The kubelet puts a pod's quota back when it resizes the pod, and NRI does not tell.
std::set<std::string> lifted_pod_quotas(const NodePlan& plan, const Hierarchy& hierarchy) {
  std::set<std::string> files;
  for (const CgroupPlan& cgroup : plan.cgroups) {
    const WantedValue* quota = cgroup.find(Attribute::kCpuQuota);
    if (cgroup.role == Role::kPod && quota != nullptr && hierarchy.has(Controller::kCpu))
      files.insert(hierarchy.path(*quota->file, cgroup.name.path));
  }
  return files;
}

}  // namespace

Result<std::unique_ptr<PlacementWorker>> PlacementWorker::start(EventLoop& loop, const Reconciler& reconciler,
                                                                QuietKeeper& quiet, PlacerSettings settings,
                                                                Publish publish) {
  const bool places = !settings.only_listens;
  std::unique_ptr<PlacementWorker> worker(new PlacementWorker(reconciler, quiet, places, std::move(publish)));
  PlacementWorker* const self = worker.get();
  self->plugin_ = TRY(Plugin::start(Placer(std::move(settings), make_cgroup_probe(Root(), reconciler.node().hierarchy),
                                           places ? remembered_state() : PlacementState()),
                                    kNriSocket));
  self->watcher_ = TRY(Watcher::create(Watcher::Kind::kCgroups));
  self->report_events_ = TRY(loop.on_readable(self->plugin_->reports().fd(), [self] { self->receive(false); }));
  self->quota_events_ = TRY(loop.on_readable(self->watcher_->fd(), [self] {
    if (self->watcher_->drain()) self->audit_timer_.fire_within(kResizeSettles);
  }));
  self->audit_timer_ = TRY(loop.timer([self] { self->receive(true); }));
  return worker;
}

PlacementWorker::~PlacementWorker() {
  if (!plugin_) return;
  plugin_->stop();
  is_ending_ = true;
  receive(false);
  quiet_.forget_plugin();
}

void PlacementWorker::receive(bool audit_is_due) {
  PlacerReport report = plugin_->reports().take();
  // A container may be waiting to start, so this comes before all else.
  if (report.state && !is_ending_) {
    quiet_.take(report, places_);
    plugin_->confirm_quiet(report.quiet_starts);
  }
  for (const Diagnostic& entry : std::exchange(report.log, {})) log(entry);
  quiet_.report();
  if (!places_) return;
  audit_is_due = audit_is_due || report.needs_audit || audit_was_overtaken_;
  const bool has_changed = report.state && (report.state != latest_.state || report.generation != latest_.generation);
  if (report.state) latest_ = std::move(report);
  if (has_changed) is_saved_ = is_published_ = false;
  // The audit comes first, so that `status` does not show as drift what is only about to be written.
  if (audit_is_due && latest_.is_synchronized && !is_ending_) audit();
  // An update from a reply may still be on its way, and undo what an audit writes now.
  if (has_changed && !is_ending_) audit_timer_.fire_within(kAuditDelay);
  if (latest_.state) save();
}

void PlacementWorker::audit() {
  const Node& node = reconciler_.node();
  const NodePlan plan = plan_containers(node, *latest_.state);
  (void)watcher_->watch(lifted_pod_quotas(plan, node.hierarchy));
  const auto is_outdated = [this] { return plugin_->generation() != latest_.generation; };
  const Result<Enforced> enforced = apply_containers(node, reconciler_.plan(), plan, {.is_outdated = is_outdated});
  audit_was_overtaken_ = is_outdated();
  // An audit that was overtaken has not seen every container.
  if (!audit_was_overtaken_) {
    const bool is_right = enforced && in_sync(enforced->items);
    if (std::exchange(containers_in_sync_, is_right) != is_right) is_saved_ = is_published_ = false;
  }
  if (enforced) {
    for (const Difference& difference : enforced->items) reporter_.item(difference);
    for (const Diagnostic& warning : enforced->warnings) reporter_.warning(warning);
  } else {
    reporter_.condition(Severity::kError, enforced.error().message);
    audit_timer_.fire_within(kAuditDelay);
  }
  reporter_.end_pass();
}

void PlacementWorker::save() {
  if (is_saved_ && Root().exists(kPlacementFile)) return;
  static const Process kSelf = read_process(Root(), ::getpid()).value_or(Process());
  PlacementState state = *latest_.state;
  state.pid = ::getpid();
  state.start_ticks = kSelf.start_ticks;
  // Without the file a restart loses only the idle CPUs, so a failure stops nothing.
  const Result<void> written = save_state(kPlacementFile, format_placement(state));
  if (!written && !save_failed_) log({"state-not-saved", written.error().message});
  is_saved_ = written.has_value();
  save_failed_ = !written;
  // A new try with the same state is no news, and would start a pass that asks for the next try.
  if (std::exchange(is_published_, true) && !written) return;
  publish_(state, containers_in_sync_);
}

}  // namespace coreward
