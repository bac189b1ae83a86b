#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "agent/nri/handover.h"
#include "agent/nri/plugin_link.h"
#include "agent/nri/session.h"
#include "agent/service/events/event_loop.h"
#include "agent/service/events/mailbox.h"
#include "agent/service/events/watcher.h"

namespace coreward {

// The NRI plugin: a thread that keeps a connection to the runtime and answers it. The runtime drops a plugin that keeps
// it waiting for 2 s, so this thread only touches the ledger and reads small files. All that can wait (locks, systemd,
// writes, the journal) is left to whoever takes its reports. Only the start of a container with quiet CPUs waits for
// that, for half a second at most.
class Plugin final : public PluginLink {
 public:
  static constexpr std::chrono::minutes kConfigurePatience{1};

  // Some runtimes neither answer nor close after a failed registration, so after `configure_patience` we connect anew.
  // It goes on with an `inherited` connection if it can, and otherwise closes that and registers.
  static Result<std::unique_ptr<Plugin>> start(Placer placer, std::string socket_path,
                                               std::chrono::milliseconds configure_patience = kConfigurePatience,
                                               Handover inherited = {});
  ~Plugin() override { stop(); }

  // These are for the thread that started it.
  void reconfigure(PlacerSettings settings) override;
  void stop() override;
  PlacerReport take_report() override { return reports_.take(); }
  void confirm_quiet(std::uint64_t quiet_starts) override;
  std::uint64_t generation() const override { return generation_; }
  // Readable while a report waits.
  int report_fd() const { return reports_.fd(); }
  // Has that thread's loop call `handler` while a report waits, for as long as the plugin lasts.
  Result<void> on_report(EventLoop& loop, std::function<void()> handler);
  // Has `stop` give the connection to `heir`, if there is one that a successor can go on with.
  void on_stop(std::function<void(Handover)> heir) { heir_ = std::move(heir); }

 private:
  struct Orders {
    std::optional<PlacerSettings> settings;
    bool stop = false;
  };

  Plugin(EventLoop loop, Placer placer, std::string socket_path, std::chrono::milliseconds configure_patience);

  void on_orders();
  void connect();
  Result<void> take_over(Handover& inherited);
  Result<void> serve(Descriptor& socket);
  void hand_over();
  void disconnect(const std::string& why);
  void on_socket();
  void sweep_if_asked();
  Result<void> exchange();
  void wait_until_quiet();
  void report_soon();
  void report();

  Mailbox<Orders> orders_;
  Mailbox<PlacerReport> reports_;
  EventSource report_events_;
  std::atomic<std::uint64_t> generation_ = 0;
  std::mutex quiet_mutex_;
  std::condition_variable quiet_changed_;
  std::uint64_t confirmed_starts_ = 0;
  bool is_stopping_ = false;  // so nobody will confirm a start
  std::function<void(Handover)> heir_;
  std::thread thread_;

  // Once the thread runs, only it touches these.
  EventLoop loop_;
  Placer placer_;
  const std::string socket_path_;
  const std::chrono::milliseconds configure_patience_;
  Descriptor socket_;
  std::optional<EventSource> socket_events_;
  std::optional<Session> session_;
  std::string unsent_;
  std::string disconnected_;  // why
  std::chrono::milliseconds retry_;
  std::unique_ptr<Watcher> watcher_;
  EventSource order_events_;
  EventSource connect_timer_;
  EventSource report_timer_;
  EventSource sweep_timer_;
  int sweeps_left_ = 0;
};

}  // namespace coreward
