// Gives the loop this machine's clock and events.
#include "agent/service/service.h"

#include <csignal>
#include <ctime>
#include <list>
#include <utility>

#include <fmt/core.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "agent/inputs/kubelet/runtime_driver.h"
#include "agent/log.h"
#include "agent/nri/plugin.h"
#include "agent/service/apply/apply.h"
#include "agent/service/events/hang_watch.h"
#include "agent/service/events/kernel_events.h"
#include "agent/service/events/watcher.h"
#include "agent/service/loop.h"
#include "agent/service/status_line.h"
#include "agent/service/succession.h"

namespace coreward {
namespace {

class Service final : private Events {
 public:
  Service(EventLoop& sources, Kernel& kernel, const ConfigOverrides& overrides, Handover inherited)
      : sources_(sources), inherited_(std::move(inherited)), loop_(kernel, *this, overrides) {}

  // Returns the connection for the next service.
  Result<Handover> run() {
    const EventSource on_term = TRY(sources_.on_signal(SIGTERM, [this] { sources_.stop(); }));
    const EventSource on_interrupt = TRY(sources_.on_signal(SIGINT, [this] { sources_.stop(); }));
    const EventSource on_hangup = TRY(sources_.on_signal(SIGHUP, [this] { notice(Event::kReload); }));
    timer_ = TRY(sources_.timer([this] { run_due(); }));
    // Without it we are slower to notice, which is no reason to leave the node undivided.
    if (const Result<void> listening = listen(listen_for_hotplug(), Event::kHotplug, hotplug_); !listening)
      coreward::log(Severity::kWarning, listening.error().message + "; a hotplug is seen only once a minute");
    run_due();
    notify("READY=1");
    const Result<void> outcome = sources_.run();
    // The kernel takes milliseconds to close each of these, so they go while the plugin still answers.
    watchers_.clear();
    hotplug_.clear();
    devices_.clear();
    bequest_.emplace();
    loop_.stop();
    notify("STOPPING=1");
    show_status(kStoppedStatusLine);
    return outcome.map([this] { return *std::move(bequest_); });
  }

 private:
  struct Socket {
    Descriptor descriptor;
    EventSource source{};
  };

  // A pass runs only from the timer, since it may end the source that has woken us.
  void notice(Event event, const CpuSet& returned = {}) {
    const Instant was_due = loop_.next_due();
    loop_.notice(event, returned);
    // Setting a timer sends it to the back of sd-event's queue, so a steady stream of events would keep it from firing.
    if (loop_.next_due() != was_due) timer_.fire_at(loop_.next_due());
  }
  void run_due() {
    loop_.run_due();
    timer_.fire_at(loop_.next_due());
  }

  Result<void> listen(Result<Descriptor> opened, Event event, std::list<Socket>& sockets) {
    Descriptor descriptor = TRY(std::move(opened));
    Socket& socket = sockets.emplace_back(Socket{std::move(descriptor)});
    socket.source = TRY(sources_.on_readable(socket.descriptor.get(), [this, event, &socket] {
      if (event != Event::kHotplug) drain_kernel_events(socket.descriptor);
      const std::optional<CpuSet> returned = event == Event::kHotplug ? drain_hotplug(socket.descriptor) : CpuSet();
      if (returned) notice(event, *returned);
    }));
    return {};
  }

  Instant now() const override { return std::chrono::steady_clock::now(); }
  std::int64_t seconds_since_1970() const override { return std::time(nullptr); }

  Result<bool> watch(Event event, const std::set<std::string>& paths) override {
    if (paths.empty() && !watchers_.contains(event)) return false;
    if (!watchers_.contains(event)) {
      const bool has_cgroups = event == Event::kCgroups || event == Event::kQuotas || event == Event::kPartitions;
      const auto kind = has_cgroups ? Watcher::Paths::kCgroups : Watcher::Paths::kFiles;
      watchers_.emplace(event, TRY(Watcher::create(sources_, kind, [this, event] { notice(event); })));
    }
    return watchers_.at(event)->watch(paths);
  }

  void set_fighting(bool is_fighting) override {
    if (watchers_.contains(Event::kCgroups)) watchers_.at(Event::kCgroups)->set_slow(is_fighting);
  }

  // Without one of these we notice within a minute instead.
  void listen_to_devices(bool is_wanted) override {
    if (!is_wanted) devices_.clear();
    if (!is_wanted || !devices_.empty()) return;
    (void)listen(listen_for_drivers(), Event::kDevice, devices_);
    (void)listen(listen_for_links(), Event::kDevice, devices_);
    (void)listen(listen_for_kernel_threads(), Event::kKernelThread, devices_);
  }

  Result<std::unique_ptr<PluginLink>> start_plugin(Placer placer) override {
    std::unique_ptr<Plugin> plugin =
        TRY(Plugin::start(std::move(placer), kNriSocket, Plugin::kConfigurePatience, std::exchange(inherited_, {})));
    plugin->on_stop([this](Handover handover) {
      if (bequest_) bequest_ = std::move(handover);
    });
    TRY(plugin->on_report(sources_, [this] { notice(Event::kReport); }));
    return plugin;
  }

  bool has_inherited_connection() const override { return static_cast<bool>(inherited_.socket); }
  // systemd may not have closed its copy yet.
  void close_inherited_connection() override {
    if (inherited_.socket) ::shutdown(std::exchange(inherited_, {}).socket.get(), SHUT_RDWR);
  }

  // These two block once the journal or systemd is far behind, which is no hang of ours.
  void log(const Diagnostic& entry) override {
    const Waiting waiting;
    coreward::log(entry);
  }
  static void notify(const std::string& message) {
    const Waiting waiting;
    sd_notify(0, message.c_str());
  }
  void show_status(const std::string& line) override {
    const Waiting waiting;
    publish_status_line(line);
  }

  EventLoop& sources_;
  Handover inherited_;
  std::optional<Handover> bequest_;  // only once the service stops: a plugin that ends before that hangs up
  EventSource timer_;
  std::map<Event, std::unique_ptr<Watcher>> watchers_;
  std::list<Socket> hotplug_;
  std::list<Socket> devices_;
  Loop loop_;
};

// systemd before 254 cannot lengthen its own pause, and later ones do not shorten it again after a healthy run. Returns
// false if the service is told to stop meanwhile.
bool pause_after_crashes(const CrashCount& count) {
  if (count.pause().count() == 0) return true;
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGTERM);
  sigaddset(&stops, SIGINT);
  sigprocmask(SIG_BLOCK, &stops, nullptr);
  const std::string line =
      fmt::format("the service has failed {} times in a row; starting in {} s", count.crashes, count.pause().count());
  log(Severity::kError, line);
  publish_status_line("Not running: " + line);
  const timespec pause{count.pause().count(), 0};
  return sigtimedwait(&stops, nullptr, &pause) < 0;
}

Result<void> serve_until_stopped(const ConfigOverrides& overrides, Succession& succession) {
  const WatchedThread watched(WatchedThread::Role::kLoop);
  const std::unique_ptr<Kernel> kernel = make_live_kernel(Hierarchy::detect(Root()));
  const Descriptor only_service = TRY(become_the_service(*kernel));
  EventLoop sources = TRY(EventLoop::create());
  const Handover bequest = TRY(Service(sources, *kernel, overrides, succession.take_connection()).run());
  if (const Result<void> left = bequest.socket ? succession.leave_connection(bequest) : Result<void>(); !left)
    log(Severity::kWarning, left.error().message + "; the next service registers with the runtime anew");
  return {};
}

}  // namespace

Result<void> run_service(const ConfigOverrides& overrides) {
  log_to_journal_if_connected();
  // A reader of our log that goes away must not take us with it.
  std::signal(SIGPIPE, SIG_IGN);
  Succession succession;
  // Only where systemd watches us is there somebody to start us again.
  if (const Result<void> watched = sd_watchdog_enabled(0, nullptr) > 0 ? start_hang_watch() : Result<void>(); !watched)
    log(Severity::kWarning, watched.error().message + "; only systemd's watchdog will end one");
  if (pause_after_crashes(succession.crash_count())) TRY(serve_until_stopped(overrides, succession));
  succession.end_in_order();
  return {};
}

}  // namespace coreward
