#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "agent/nri/session.h"
#include "agent/service/loop/event_loop.h"
#include "agent/service/loop/mailbox.h"
#include "agent/service/loop/watcher.h"

namespace coreward {

// The NRI plugin: a thread that keeps a connection to the runtime and answers it. The runtime drops a plugin that keeps
// it waiting for 2 s, so this thread only touches the ledger and reads small files. All that can wait (locks, systemd,
// writes, the journal) is left to whoever takes its reports. Only the start of a container with quiet CPUs waits for
// that, for half a second at most.
class Plugin {
 public:
  // Some runtimes neither answer nor close after a failed registration, so after `configure_patience` we connect anew.
  static Result<std::unique_ptr<Plugin>> start(Placer placer, std::string socket_path,
                                               std::chrono::milliseconds configure_patience = std::chrono::minutes(1));
  ~Plugin() { stop(); }

  // These are for the thread that started it.
  void reconfigure(PlacerSettings settings);
  // Makes it look for containers that have vanished, and then ask for an audit.
  void check();
  // Returns once no more replies can go out, and the last report waits.
  void stop();
  // Lets the containers start that a report had counted in its `quiet_starts`.
  void confirm_quiet(std::uint64_t quiet_starts);
  Mailbox<PlacerReport>& reports() { return reports_; }
  // A report with a lower one has been overtaken by a reply.
  std::uint64_t generation() const { return generation_; }

 private:
  struct Orders {
    std::optional<PlacerSettings> settings;
    bool stop = false;
  };

  Plugin(EventLoop loop, Placer placer, std::string socket_path, std::chrono::milliseconds configure_patience);

  void on_orders();
  void connect();
  void disconnect(const std::string& why);
  void on_socket();
  Result<void> exchange();
  void wait_until_quiet();
  void report_soon();
  void report();

  Mailbox<Orders> orders_;
  Mailbox<PlacerReport> reports_;
  std::atomic<std::uint64_t> generation_ = 0;
  std::mutex quiet_mutex_;
  std::condition_variable quiet_changed_;
  std::uint64_t confirmed_starts_ = 0;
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
  std::optional<Watcher> watcher_;
  EventSource path_events_;
  EventSource order_events_;
  EventSource connect_timer_;
  EventSource report_timer_;
  EventSource sweep_timer_;
  int sweeps_left_ = 0;
};

}  // namespace coreward
