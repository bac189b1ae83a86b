// How events become passes.
#include "agent/service/loop.h"

#include <algorithm>

#include "topology/read_machine.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;

// How often we look for what sends no event: a new PID limit, huge pages, a v1 task that left its cpuset.
constexpr auto kSafetyNet = 60s;
// An editor or a deployment takes several steps to save its files.
constexpr auto kFilesSettle = 200ms;
constexpr auto kFilesSettleAtMost = 2s;
// Older kernels update cpusets a little after they announce a CPU.
constexpr auto kHotplugSettles = 1s;
constexpr auto kHotplugBurst = 10ms;
constexpr auto kResizeSettles = 50ms;
// By then the runtime has carried out a reply's updates, or failed to, which it never tells. The kernel has also
// rewritten its threads' masks, if a partition's cgroup has gone.
constexpr auto kRuntimeSettles = 2s;
// A driver takes a moment to set up all its queues, and a new kernel thread to set its own mask.
constexpr auto kDevicesSettle = 1s;
// irqbalance binds its socket a moment before it listens.
constexpr auto kSocketSettles = 20ms;
constexpr auto kLookWhileIrqbalanceLags = 200ms;

}  // namespace

Loop::Loop(Kernel& kernel, Events& events, ConfigOverrides overrides)
    : kernel_(kernel),
      events_(events),
      overrides_(std::move(overrides)),
      reporter_(kernel, events),
      plugin_(kernel, events, reporter_),
      due_{{Stale::kFiles, events.now()}} {}

Loop::Stale Loop::stale_of(Part part) {
  return part == Part::kHost ? Stale::kHost : part == Part::kContainers ? Stale::kContainers : Stale::kQuiet;
}

void Loop::mark(Stale what, Instant::duration delay) {
  const Instant when = events_.now() + delay;
  Instant& due = due_.try_emplace(what, when).first->second;
  due = std::min(due, when);
}

bool Loop::take(Stale what) {
  const auto found = due_.find(what);
  return found != due_.end() && found->second <= events_.now() && due_.erase(what) > 0;
}

Instant Loop::next_due() const {
  return std::ranges::min_element(due_, {}, [](const auto& entry) { return entry.second; })->second;
}

void Loop::files_change(Instant settled_at) {
  if (!changing_since_) changing_since_ = events_.now();
  due_[Stale::kFiles] = std::min(settled_at, *changing_since_ + kFilesSettleAtMost);
}

void Loop::notice(Event event, const CpuSet& returned) {
  switch (event) {
    case Event::kFiles:
      return files_change(events_.now() + kFilesSettle);
    case Event::kReload:
      return files_change(events_.now());
    case Event::kHotplug:
      returned_ |= returned;
      due_[Stale::kAfterHotplug] = events_.now() + kHotplugSettles;
      return files_change(events_.now() + kHotplugBurst);
    case Event::kCgroups:
      return mark(Stale::kHost, 0s);
    case Event::kQuotas:
      return mark(Stale::kContainers, kResizeSettles);
    case Event::kPartitions:
      return mark(Stale::kQuiet, kResizeSettles);
    case Event::kQuietFiles:
      backoff_[Part::kQuiet].forget();
      return mark(Stale::kQuiet, kSocketSettles);
    case Event::kDevice:
      return mark(Stale::kQuiet, kDevicesSettle);
    case Event::kKernelThread:
      return mark(Stale::kKernelThreads, kDevicesSettle);
    case Event::kReport:
      return mark(Stale::kReport, 0s);
  }
}

// A container may be waiting to start, so its CPUs become a partition and quiet before all else. Returns what else the
// plugin's report has made stale.
Parts Loop::serve_waiting_start() {
  Parts stale;
  take_report(stale);
  if (plugin_.has_waiting_start() && stale.erase(Part::kQuiet) > 0) pass({Part::kQuiet});
  plugin_.let_start();
  return stale;
}

void Loop::run_due() {
  Parts stale = serve_waiting_start();
  take_host(stale);
  take_quiet(stale);
  if (take(Stale::kContainers)) stale.insert(Part::kContainers);
  if (!plugin_.knows_containers()) stale.erase(Part::kContainers);
  pass(stale);
  // After the pass, so that `status` does not show as drift what is only about to be written.
  plugin_.save();
  reporter_.publish();
}

void Loop::stop() {
  serve_waiting_start();
  plugin_.stop();
  reporter_.publish_stop();
}

void Loop::take_report(Parts& stale) {
  take(Stale::kReport);
  const PluginKeeper::News news = plugin_.take_report();
  if (news.owners_changed) {
    backoff_[Part::kQuiet].forget();
    stale.insert(Part::kQuiet);
    mark(Stale::kQuiet, kRuntimeSettles);
  }
  if (news.needs_audit || (news.has_arrived && was_overtaken_)) stale.insert(Part::kContainers);
  if (!news.placement_changed) return;
  backoff_[Part::kContainers].forget();
  // An update from a reply may still be on its way, and undo what a pass writes now.
  mark(Stale::kContainers, kRuntimeSettles);
  if (waits_for_containers_) mark(Stale::kHost, 0s);
}

void Loop::take_host(Parts& stale) {
  const bool hotplug_settled = take(Stale::kAfterHotplug);
  if (!hotplug_settled && !take(Stale::kFiles)) {
    // While files are changing, a pass waits for them: this may be a kubelet that has already read them.
    if (take(Stale::kHost) && !changing_since_) stale.insert(Part::kHost);
    return;
  }
  due_[Stale::kFiles] = events_.now() + kSafetyNet;
  due_.erase(Stale::kHost);
  stale.insert(Part::kHost);
  const bool has_changed = std::exchange(changing_since_, std::nullopt) || hotplug_settled;
  inputs_changed_ = inputs_changed_ || has_changed;
  must_reread_ = must_reread_ || has_changed || events_.now() >= files_trusted_until_ || !usable_.node ||
                 usable_.fault || host_failed_ || !is_unchanged(kernel_.root(), usable_.node->machine);
  if (must_reread_) backoff_[Part::kQuiet].forget();
  if (must_reread_ || !probe_ || events_.now() >= probe_trusted_until_ ||
      probe_->sees_change(kernel_.root(), reader_.bound_threads))
    stale.insert(Part::kQuiet);
}

// Without a probe something is wrong already, and the passes for that have their own pace.
void Loop::take_quiet(Parts& stale) {
  const bool looks_at_interrupts = take(Stale::kInterrupts);
  if (looks_at_interrupts && events_.now() < irqbalance_has_heard_at_)
    mark(Stale::kInterrupts, kLookWhileIrqbalanceLags);
  const bool has_moved = looks_at_interrupts && probe_ && probe_->sees_moved_interrupt(kernel_.root());
  // Most new threads are workers, which the kernel binds.
  const bool has_new_thread =
      take(Stale::kKernelThreads) && (!probe_ || probe_->sees_new_thread(kernel_.root(), reader_.bound_threads));
  if (take(Stale::kQuiet) || has_moved || has_new_thread) stale.insert(Part::kQuiet);
}

}  // namespace coreward
