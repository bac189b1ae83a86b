#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

#include "topology/base/error.h"

struct inotify_event;
struct sd_event;
struct sd_event_source;

namespace coreward {

using Instant = std::chrono::steady_clock::time_point;

// One thing that the loop waits for. It ends when this object does.
class EventSource {
 public:
  void set_enabled(bool enabled);
  // Of a timer: fires once, at `when`, in place of any earlier setting.
  void fire_at(Instant when);
  // The same, but an earlier setting that has not fired yet stays.
  void fire_within(std::chrono::milliseconds delay);
  // Of a descriptor: whether room to write counts too.
  void set_wants_write(bool wanted);
  // Past `burst` calls in one interval, its events wait in the kernel until that ends.
  void limit_rate(std::chrono::milliseconds interval, unsigned burst);

 private:
  friend class EventLoop;
  struct Unref {
    void operator()(sd_event_source* source) const;
  };

  std::unique_ptr<std::function<void()>> handler_;
  std::unique_ptr<sd_event_source, Unref> source_;
};

// sd-event. A loop and its sources belong to one thread at a time.
class EventLoop {
 public:
  // One loop of a program feeds systemd's watchdog.
  enum class Watchdog { kFeed, kLeave };

  static Result<EventLoop> create(Watchdog watchdog = Watchdog::kFeed);

  Result<EventSource> on_readable(int fd, std::function<void()> handler);
  Result<EventSource> on_signal(int signal, std::function<void()> handler);
  // `mask` is inotify's. The handler must outlive the source.
  using FolderHandler = std::function<void(const inotify_event&)>;
  Result<EventSource> on_folder(const std::string& folder, std::uint32_t mask, FolderHandler& handler);
  // It starts unset.
  Result<EventSource> timer(std::function<void()> handler);

  Result<void> run();
  void stop();
  // Calls one handler, and returns false if none was due within `patience`.
  bool run_once(std::chrono::milliseconds patience = {});
  // Readable while a source has an event, so that another loop can wait for this one.
  int fd() const;

 private:
  struct Unref {
    void operator()(sd_event* event) const;
  };

  template <class Add>
  Result<EventSource> add(std::function<void()> handler, Add add_source);

  std::unique_ptr<sd_event, Unref> event_;
};

}  // namespace coreward
