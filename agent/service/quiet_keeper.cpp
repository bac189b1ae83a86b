#include "agent/service/quiet_keeper.h"

#include <fmt/format.h>

#include "agent/inputs/node/neighbours.h"
#include "agent/state/tuning_file.h"
#include "cgroupfs/files.h"
#include "cgroupfs/irqbalance.h"
#include "cgroupfs/state_file.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;

// A driver takes a moment to set up all its queues, and a new kernel thread to set its own mask.
constexpr auto kDevicesSettle = 1s;
// irqbalance binds its socket a moment before it listens.
constexpr auto kFilesSettleForQuiet = 20ms;
constexpr auto kRetryQuiet = 5s;
constexpr auto kFullPassAnyway = 10min;
// irqbalance 1.9.2 can place interrupts once more by its old bans, up to two of its rounds after it was told.
constexpr auto kIrqbalanceLag = 25s;
constexpr auto kLookWhileItLags = 200ms;
// A change of owners can move thousands of interrupts.
constexpr std::size_t kMostLoggedChanges = 100;

bool is_same(const std::optional<Result<CpuOwners>>& one, const Result<CpuOwners>& other) {
  return one && one->has_value() == other.has_value() && (!other || **one == *other);
}

}  // namespace

Result<std::unique_ptr<QuietKeeper>> QuietKeeper::start(EventLoop& loop, const Reconciler& reconciler,
                                                        Publish publish) {
  std::unique_ptr<QuietKeeper> keeper(new QuietKeeper(loop, reconciler, std::move(publish)));
  QuietKeeper* const self = keeper.get();
  self->timer_ = TRY(loop.timer([self] {
    self->pass();
    self->report();
  }));
  // Most new threads are workers, which the kernel binds.
  self->thread_timer_ = TRY(loop.timer([self] {
    self->pass_if(
        [self](const QuietProbe& probe) { return probe.sees_new_thread(self->reconciler_.node(), self->hints_); });
  }));
  self->irqbalance_timer_ = TRY(loop.timer([self] { self->watch_irqbalance(); }));
  return keeper;
}

void QuietKeeper::check(bool inputs_changed) {
  if (inputs_changed) backoff_.forget();
  pass_if([&](const QuietProbe& probe) {
    return inputs_changed || std::chrono::steady_clock::now() >= probe_trusted_until_ ||
           probe.sees_change(reconciler_.node(), reconciler_.plan(), hints_);
  });
}

void QuietKeeper::pass_if(const std::function<bool(const QuietProbe&)>& is_due) {
  if (!reconciler_.has_plan() || (probe_ && !is_due(*probe_))) return;
  pass();
  report();
}

void QuietKeeper::watch_irqbalance() {
  if (std::chrono::steady_clock::now() < irqbalance_has_heard_at_) irqbalance_timer_.fire_within(kLookWhileItLags);
  // Without a probe something is wrong already, and the passes for that have their own pace.
  if (probe_) pass_if([this](const QuietProbe& probe) { return probe.sees_moved_interrupt(reconciler_.node()); });
}

void QuietKeeper::take(const PlacerReport& report, bool has_ledger) {
  const Result<CpuOwners> owners = owners_in(*report.state);
  const bool is_known = (!has_ledger || is_same(hints_.owners, owners)) && hints_.tuning == report.tuning;
  if (is_known || !report.is_synchronized) return;
  if (has_ledger) hints_.owners = owners;
  if (std::exchange(hints_.tuning, report.tuning) != report.tuning) {
    const Result<void> saved =
        report.tuning == Tuning() ? remove_path(kTuningFile) : save_state(kTuningFile, format_tuning(report.tuning));
    if (!saved) reporter_.warning({"state-not-saved", saved.error().message});
  }
  backoff_.forget();
  pass();
  // The kernel rewrites its threads' masks when a partition's cgroup goes, which may be a moment later.
  if (unreported_) timer_.fire_within(2 * kDevicesSettle);
}

void QuietKeeper::forget_plugin() {
  hints_.owners.reset();
  hints_.tuning.reset();
}

void QuietKeeper::pass() {
  if (!reconciler_.has_plan()) return;
  listen();
  const Node& node = reconciler_.node();
  if (!node.config.settings.own.quiet.is_enabled() && !reconciler_.record_has_tunables() && !metrics_.is_enabled)
    return;
  const Instant now = std::chrono::steady_clock::now();
  probe_.emplace(node, reconciler_.plan(), hints_);
  const Result<AppliedQuiet>& applied =
      unreported_.emplace(apply_quiet(node, reconciler_.plan(), hints_, {.postponed = backoff_.postponed(now)}));
  if (!applied || !applied->plan || !applied->plan->is_complete || !in_sync(applied->enforced.items))
    return probe_.reset();
  probe_->expect(*applied->plan);
  probe_trusted_until_ = now + kFullPassAnyway;
}

void QuietKeeper::report() {
  if (!unreported_) return;
  const Result<AppliedQuiet> applied = *std::exchange(unreported_, std::nullopt);
  metrics_.is_enabled = reconciler_.node().config.settings.own.quiet.is_enabled();
  metrics_.in_sync = applied && in_sync(applied->enforced.items) && (!applied->plan || applied->plan->is_complete);
  if (!applied) {
    reporter_.condition(Severity::kError, applied.error().message);
    timer_.fire_within(kRetryQuiet);
    return publish_(metrics_);
  }
  const Instant now = std::chrono::steady_clock::now();
  const QuietPlan plan = applied->plan.value_or(QuietPlan());
  if (std::exchange(metrics_.cpus, plan.cpus) != plan.cpus) {
    log(Severity::kInfo, plan.headline());
  }
  std::size_t changes = 0;
  for (const Difference& item : applied->enforced.items) {
    const bool has_changed = item.state == State::kChanged;
    if (item.state != State::kUnmovable && (!has_changed || ++changes <= kMostLoggedChanges)) reporter_.item(item);
    if (!item.tunable) continue;
    if (has_changed) ++metrics_.changes[*item.tunable];
    if (item.state == State::kFailed) ++metrics_.errors[*item.tunable];
    if (has_changed && item.tunable == Tunable::kIrqbalanceCpus && !plan.cpus.empty()) {
      irqbalance_has_heard_at_ = now + kIrqbalanceLag;
      irqbalance_timer_.fire_within(kLookWhileItLags);
    }
    // The next plan lists it with what stays.
    if (item.state == State::kUnmovable) timer_.fire_within(kDevicesSettle);
  }
  if (changes > kMostLoggedChanges)
    log(Severity::kInfo, fmt::format("{} more changes for quiet CPUs are not logged", changes - kMostLoggedChanges));
  metrics_.unmoved.clear();
  for (const Unmoved& unmoved : plan.unmoved) {
    reporter_.condition(Severity::kInfo, "on quiet CPUs stay " + unmoved.str());
    metrics_.unmoved[unmoved.reason] += unmoved.names.size();
  }
  for (const Diagnostic& warning : applied->enforced.warnings) reporter_.warning(warning);
  reporter_.end_pass();

  backoff_.learn(applied->enforced.items, now);
  if (const std::optional<Instant> look = backoff_.next_look(now))
    timer_.fire_within(std::chrono::ceil<std::chrono::milliseconds>(*look - now));
  publish_(metrics_);
}

// Without one of these sources we notice within a minute instead.
void QuietKeeper::listen() {
  const Config& config = reconciler_.node().config;
  if (!config.settings.own.quiet.is_enabled()) {
    probe_.reset();
    sources_.clear();
    sockets_ = {};
    return watcher_.reset();
  }
  const auto add = [&](int fd, std::function<void()> handler) {
    if (Result<EventSource> source = loop_.on_readable(fd, std::move(handler))) sources_.push_back(*std::move(source));
  };
  if (!watcher_) {
    Result<Watcher> watcher = Watcher::create(Watcher::Kind::kFiles);
    if (!watcher) return reporter_.warning({"service", watcher.error().message});
    watcher_ = *std::move(watcher);
    add(watcher_->fd(), [this] {
      if (!watcher_->drain()) return;
      backoff_.forget();
      timer_.fire_within(kFilesSettleForQuiet);
    });
    sockets_ = open_kernel_events();
    for (const Descriptor* socket : {&sockets_.drivers, &sockets_.links, &sockets_.threads}) {
      add(socket->get(), [this, socket] {
        drain_kernel_events(*socket);
        (socket == &sockets_.threads ? thread_timer_ : timer_).fire_within(kDevicesSettle);
      });
    }
  }
  (void)watcher_->watch({config.cpu_state_file(), kIrqbalanceFolder, kTunedProfileFile, kTunedPidFile});
}

}  // namespace coreward
