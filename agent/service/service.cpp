#include "agent/service/service.h"

#include <algorithm>
#include <csignal>

#include <systemd/sd-daemon.h>

#include "agent/service/loop/event_loop.h"
#include "agent/service/loop/hotplug.h"
#include "agent/service/loop/watcher.h"
#include "agent/service/placement_worker.h"
#include "agent/service/reconciler.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How often we look for what sends no event: a new PID limit, huge pages, a v1 task that left its cpuset.
constexpr auto kSafetyNet = 60s;
// A file can change with no event, as under a new mount. Reading the topology and all files again costs more than a
// pass, so it is done seldom.
constexpr auto kRereadAnyway = 10min;
// An editor or a deployment takes several steps to save its files.
constexpr auto kFilesSettle = 200ms;
constexpr auto kFilesSettleAtMost = 2s;
// Older kernels update cpusets a little after they announce a CPU.
constexpr auto kHotplugSettles = 1s;
// A flood of events gets this many answers at once, and then one an interval.
constexpr int kBurst = 100;
constexpr auto kInterval = 10ms;
constexpr auto kIntervalInAFight = 1s;

// After kJustBegun we look once more, because something may have changed before its watch began.
enum class Watching { kAll, kJustBegun, kNotAll };

// Turns events into passes. There is one timer, set to the earliest thing that is due.
class Service {
 public:
  Service(EventLoop& loop, const ConfigOverrides& overrides) : loop_(loop), reconciler_(overrides) {}

  Result<void> start() {
    for (const int signal : {SIGTERM, SIGINT})
      sources_.push_back(TRY(loop_.on_signal(signal, [this] { loop_.stop(); })));
    sources_.push_back(TRY(loop_.on_signal(SIGHUP, [this] { on_change(Clock::now()); })));
    timer_ = TRY(loop_.timer([this] { on_timer(); }));
    quiet_ = TRY(QuietKeeper::start(loop_, reconciler_, [this](const QuietMetrics& metrics) {
      reconciler_.publish(metrics);
      show_status();
    }));
    // Without one of these we are slower to notice, which is no reason to leave the node undivided.
    for (const Result<void>& listening : {listen_to_files(), listen_to_cgroups(), listen_to_hotplug()}) {
      if (!listening) log(Severity::kWarning, listening.error().message + "; such changes are seen only once a minute");
    }
    reread_at_ = Clock::now();
    on_timer();
    sd_notify(0, "READY=1");
    return {};
  }

 private:
  Result<void> listen_to_files() {
    files_ = TRY(Watcher::create(Watcher::Kind::kFiles));
    file_events_ = TRY(loop_.on_readable(files_->fd(), [this] {
      const Instant now = Clock::now();
      pace(now);
      if (!files_->drain()) return schedule();
      if (!changing_since_) changing_since_ = now;
      on_change(std::min(now + kFilesSettle, *changing_since_ + kFilesSettleAtMost));
    }));
    return {};
  }

  Result<void> listen_to_cgroups() {
    cgroups_ = TRY(Watcher::create(Watcher::Kind::kCgroups));
    cgroup_events_ = TRY(loop_.on_readable(cgroups_->fd(), [this] {
      pace(Clock::now());
      // While files are changing, a pass waits for them: this may be a kubelet that has already read them.
      if (cgroups_->drain() && !changing_since_) pass();
      schedule();
    }));
    return {};
  }

  Result<void> listen_to_hotplug() {
    hotplug_ = TRY(HotplugSocket::open());
    sources_.push_back(TRY(loop_.on_readable(hotplug_->fd(), [this] {
      const std::optional<CpuSet> returned = hotplug_->drain();
      if (!returned) return;
      returned_ |= *returned;
      hotplug_settled_at_ = Clock::now() + kHotplugSettles;
      on_change(Clock::now() + kInterval);
    })));
    return {};
  }

  void on_change(Instant reread_at) {
    if (!changing_since_) changing_since_ = Clock::now();
    reread_at_ = reread_at;
    schedule();
  }

  void on_timer() {
    const Instant now = Clock::now();
    const auto is_due = [now](std::optional<Instant>& when) {
      return when && *when <= now && std::exchange(when, std::nullopt);
    };
    if (is_due(muted_until_)) set_listening(true);
    const bool settled = is_due(hotplug_settled_at_);
    if (settled || reread_at_ <= now) {
      reread_at_ = now + kSafetyNet;
      const bool inputs_changed = std::exchange(changing_since_, std::nullopt) || settled;
      const bool reads = inputs_changed || now >= files_trusted_until_ || !reconciler_.machine_is_unchanged();
      if (reads) reread(now, inputs_changed);
      pass();
      quiet_->check(reads);
      if (settled) returned_ = {};
    } else if (is_due(look_at_) && !changing_since_) {
      pass();
    }
    schedule();
  }

  void reread(Instant now, bool inputs_changed) {
    reconciler_.reread(inputs_changed);
    const Watching watching = watch(files_, reconciler_.watched_files());
    if (watching == Watching::kJustBegun) reread_at_ = now + kFilesSettle;
    files_trusted_until_ = watching == Watching::kAll ? now + kRereadAnyway : now;
  }

  void pass() {
    const std::optional<KubeletRun> kubelet = reconciler_.kubelet();
    // The plugin must be silent before a pass undoes its work. After a restart it must not wait for the pass either.
    reconciler_.pass(returned_, [this] {
      const std::optional<PlacementInputs>& inputs = reconciler_.placement_inputs();
      if (worker_ ? !inputs || inputs->only_listens != placement_->only_listens : Root().exists(kPlacementFile))
        steer_placement();
    });
    if (reconciler_.has_plan() && discard_cpu_state_left_by_migration(reconciler_.node()).value_or(false))
      log({"migration-unfinished",
           "removed the cpu_manager_state of the kubelet's earlier policy, since a migration was cut off"});
    // A new kubelet may have read files that sent no inotify event, as under a new mount.
    if (reconciler_.kubelet() && reconciler_.kubelet() != kubelet) files_trusted_until_ = reread_at_ = Clock::now();
    look_at_ = watch(cgroups_, reconciler_.watched_cgroups()) == Watching::kJustBegun
                   ? Clock::now()
                   : reconciler_.next_look(Clock::now());
    steer_placement();
    show_status();
  }

  void steer_placement() {
    const std::optional<PlacementInputs>& inputs = reconciler_.placement_inputs();
    if (worker_ && (!inputs || inputs->pods_cgroup != placement_->pods_cgroup ||
                    inputs->only_listens != placement_->only_listens)) {
      worker_.reset();
      reconciler_.publish(std::nullopt, /*containers_in_sync=*/true);
    }
    if (!inputs) return;
    if (worker_ && inputs == placement_) return worker_->plugin().check();
    placement_ = inputs;
    const Node& node = reconciler_.node();
    PlacerSettings settings{.rules = make_placement_rules(node.machine, inputs->pools, inputs->settings),
                            .pods = inputs->settings.own.pods,
                            .pods_cgroup = inputs->pods_cgroup,
                            .quiet = inputs->settings.own.quiet,
                            .only_listens = inputs->only_listens};
    settings.rules.withheld = inputs->withheld;
    if (!settings.rules.offered.empty() || (inputs->settings.own.isolated.offers() && !node.machine.ignore_isolcpus))
      settings.isolated_resource = inputs->settings.own.isolated.resource_name();
    if (worker_) return worker_->plugin().reconfigure(std::move(settings));
    Result<std::unique_ptr<PlacementWorker>> started = PlacementWorker::start(
        loop_, reconciler_, *quiet_, std::move(settings), [this](const PlacementState& state, bool containers_in_sync) {
          reconciler_.publish(state, containers_in_sync);
          show_status();
          if (!reconciler_.waits_for_containers()) return;
          look_at_ = Clock::now();
          schedule();
        });
    if (!started) return reconciler_.complain(started.error());
    worker_ = std::move(*started);
  }

  void show_status() {
    const std::string status = printable(reconciler_.status());
    if (std::exchange(status_, status) != status) sd_notifyf(0, "STATUS=%s", status.c_str());
  }

  Watching watch(std::optional<Watcher>& watcher, const std::set<std::string>& paths) {
    if (!watcher) return Watching::kNotAll;
    const Result<bool> grew = watcher->watch(paths);
    if (!grew) reconciler_.complain(grew.error());
    return !grew ? Watching::kNotAll : *grew ? Watching::kJustBegun : Watching::kAll;
  }

  // Events that arrive while we are not listening wait in the kernel, which merges those that repeat.
  void pace(Instant now) {
    rate_limited_until_ = std::max(rate_limited_until_, now - kBurst * kInterval) + kInterval;
    if (reconciler_.is_fighting()) rate_limited_until_ = now + kIntervalInAFight;
    if (rate_limited_until_ <= now) return;
    muted_until_ = rate_limited_until_;
    set_listening(false);
  }

  void set_listening(bool listening) {
    if (file_events_) file_events_->set_enabled(listening);
    if (cgroup_events_) cgroup_events_->set_enabled(listening);
  }

  void schedule() {
    Instant next = reread_at_;
    for (const std::optional<Instant>& when : {look_at_, muted_until_, hotplug_settled_at_})
      next = std::min(next, when.value_or(next));
    timer_.fire_at(next);
  }

  EventLoop& loop_;
  Reconciler reconciler_;
  std::optional<Watcher> files_;
  std::optional<Watcher> cgroups_;
  std::optional<HotplugSocket> hotplug_;
  std::optional<EventSource> file_events_;
  std::optional<EventSource> cgroup_events_;
  std::vector<EventSource> sources_;
  EventSource timer_;
  std::optional<PlacementInputs> placement_;

  Instant reread_at_;
  Instant files_trusted_until_;
  std::optional<Instant> changing_since_;
  std::optional<Instant> look_at_;
  std::optional<Instant> hotplug_settled_at_;
  std::optional<Instant> muted_until_;
  Instant rate_limited_until_;
  CpuSet returned_;
  std::string status_;
  std::unique_ptr<QuietKeeper> quiet_;
  std::unique_ptr<PlacementWorker> worker_;  // last, since its end uses the others
};

}  // namespace

Result<void> run_service(const ConfigOverrides& overrides) {
  log_to_journal_if_connected();
  // A reader of our log that goes away must not take us with it.
  std::signal(SIGPIPE, SIG_IGN);
  const Descriptor only_service = TRY(become_the_service());
  EventLoop loop = TRY(EventLoop::create());
  Service service(loop, overrides);
  TRY(service.start());
  TRY(loop.run());
  sd_notify(0, "STOPPING=1\nSTATUS=Stopped; the limits stay in place");
  return {};
}

}  // namespace coreward
