// Gives the loop this machine's clock and events.
#include "agent/service/service.h"

#include <csignal>
#include <ctime>
#include <list>

#include <systemd/sd-daemon.h>

#include "agent/inputs/kubelet/runtime_driver.h"
#include "agent/log.h"
#include "agent/nri/plugin.h"
#include "agent/service/apply/apply.h"
#include "agent/service/events/kernel_events.h"
#include "agent/service/events/watcher.h"
#include "agent/service/loop.h"

namespace coreward {
namespace {

class Service final : private Events {
 public:
  Service(EventLoop& sources, Kernel& kernel, const ConfigOverrides& overrides)
      : sources_(sources), loop_(kernel, *this, overrides) {}

  Result<void> run() {
    const EventSource on_term = TRY(sources_.on_signal(SIGTERM, [this] { sources_.stop(); }));
    const EventSource on_interrupt = TRY(sources_.on_signal(SIGINT, [this] { sources_.stop(); }));
    const EventSource on_hangup = TRY(sources_.on_signal(SIGHUP, [this] { notice(Event::kReload); }));
    timer_ = TRY(sources_.timer([this] { run_due(); }));
    // Without it we are slower to notice, which is no reason to leave the node undivided.
    if (const Result<void> listening = listen(listen_for_hotplug(), Event::kHotplug, hotplug_); !listening)
      coreward::log(Severity::kWarning, listening.error().message + "; a hotplug is seen only once a minute");
    run_due();
    sd_notify(0, "READY=1");
    const Result<void> outcome = sources_.run();
    loop_.stop();
    sd_notify(0, "STOPPING=1\nSTATUS=Stopped; the limits stay in place");
    return outcome;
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
      const bool has_cgroups = event == Event::kCgroups || event == Event::kQuotas;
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
    std::unique_ptr<Plugin> plugin = TRY(Plugin::start(std::move(placer), kNriSocket));
    TRY(plugin->on_report(sources_, [this] { notice(Event::kReport); }));
    return plugin;
  }

  void log(const Diagnostic& entry) override { coreward::log(entry); }
  void show_status(const std::string& line) override { sd_notifyf(0, "STATUS=%s", line.c_str()); }

  EventLoop& sources_;
  EventSource timer_;
  std::map<Event, std::unique_ptr<Watcher>> watchers_;
  std::list<Socket> hotplug_;
  std::list<Socket> devices_;
  Loop loop_;
};

}  // namespace

Result<void> run_service(const ConfigOverrides& overrides) {
  log_to_journal_if_connected();
  // A reader of our log that goes away must not take us with it.
  std::signal(SIGPIPE, SIG_IGN);
  const std::unique_ptr<Kernel> kernel = make_live_kernel(Hierarchy::detect(Root()));
  const Descriptor only_service = TRY(become_the_service(*kernel));
  EventLoop sources = TRY(EventLoop::create());
  return Service(sources, *kernel, overrides).run();
}

}  // namespace coreward
