#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "agent/loop/event_loop.h"
#include "agent/loop/watcher.h"
#include "agent/nri/session.h"

namespace coreward {

// The NRI plugin on the service's loop: it keeps a connection to the runtime, and does after each reply what the
// reply must not wait for.
class Plugin {
 public:
  using Publish = std::function<void(const PlacementState&)>;

  // `publish` is called when the state has changed.
  static Result<std::unique_ptr<Plugin>> start(EventLoop& loop, PlacerSettings settings, const Hierarchy& hierarchy,
                                               Publish publish);

  void reconfigure(PlacerSettings settings);
  // Looks for containers that have drifted or vanished.
  void check();

 private:
  Plugin(EventLoop& loop, PlacerSettings settings, const Hierarchy& hierarchy, Publish publish);

  void connect();
  void disconnect(const std::string& why);
  void on_socket();
  Result<void> exchange();
  void watch_paths();
  void on_paths();
  void audit_by(Instant when);
  void audit();
  void save_soon();
  void save();

  EventLoop& loop_;
  Publish publish_;
  std::unique_ptr<ContainerCgroups> cgroups_;
  Placer placer_;

  Descriptor socket_;
  std::optional<EventSource> socket_events_;
  std::optional<Session> session_;
  std::string unsent_;
  std::string disconnected_;  // why
  std::chrono::milliseconds retry_;

  std::optional<Watcher> watcher_;
  EventSource path_events_;
  EventSource connect_timer_;
  EventSource audit_timer_;
  EventSource save_timer_;
  std::optional<Instant> audit_at_;
  bool save_is_set_ = false;
  bool save_failed_ = false;
  std::optional<PlacementState> saved_;
};

}  // namespace coreward
