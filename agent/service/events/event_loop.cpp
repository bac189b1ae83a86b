#include "agent/service/events/event_loop.h"

#include <csignal>

#include <systemd/sd-event.h>

#include "agent/service/events/hang_watch.h"

namespace coreward {
namespace {

// The last argument of every sd-event callback is the handler.
template <class... Details>
int call_handler(sd_event_source* /*source*/, Details... /*details*/, void* handler) {
  (*static_cast<std::function<void()>*>(handler))();
  return 0;
}

}  // namespace

void EventSource::Unref::operator()(sd_event_source* source) const { sd_event_source_disable_unref(source); }
void EventLoop::Unref::operator()(sd_event* event) const { sd_event_unref(event); }

void EventSource::set_enabled(bool enabled) {
  sd_event_source_set_enabled(source_.get(), enabled ? SD_EVENT_ON : SD_EVENT_OFF);
}

void EventSource::fire_at(Instant when) {
  const auto microseconds = std::chrono::ceil<std::chrono::microseconds>(when.time_since_epoch());
  sd_event_source_set_time(source_.get(), static_cast<std::uint64_t>(microseconds.count()));
  sd_event_source_set_enabled(source_.get(), SD_EVENT_ONESHOT);
}

void EventSource::fire_within(std::chrono::milliseconds delay) {
  const Instant when = std::chrono::steady_clock::now() + delay;
  std::uint64_t microseconds = 0;
  sd_event_source_get_time(source_.get(), &microseconds);
  if (sd_event_source_get_enabled(source_.get(), nullptr) <= 0 ||
      when < Instant(std::chrono::microseconds(microseconds)))
    fire_at(when);
}

void EventSource::set_wants_write(bool wanted) {
  sd_event_source_set_io_events(source_.get(), wanted ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void EventSource::limit_rate(std::chrono::milliseconds interval, unsigned burst) {
  sd_event_source_set_ratelimit(source_.get(), static_cast<std::uint64_t>(std::chrono::microseconds(interval).count()),
                                burst);
}

Result<EventLoop> EventLoop::create(Watchdog watchdog) {
  sd_event* event = nullptr;
  if (const int result = sd_event_new(&event); result < 0)
    return system_failure("cannot create the event loop", -result);
  EventLoop loop;
  loop.event_.reset(event);
  if (const int result = sd_event_set_watchdog(event, static_cast<int>(watchdog == Watchdog::kFeed)); result < 0)
    return system_failure("cannot feed the watchdog", -result);
  return loop;
}

template <class Add>
Result<EventSource> EventLoop::add(std::function<void()> handler, Add add_source) {
  EventSource added;
  added.handler_ = std::make_unique<std::function<void()>>(std::move(handler));
  sd_event_source* source = nullptr;
  if (const int result = add_source(&source, added.handler_.get()); result < 0)
    return system_failure("cannot wait for an event", -result);
  added.source_.reset(source);
  return added;
}

Result<EventSource> EventLoop::on_readable(int fd, std::function<void()> handler) {
  return add(std::move(handler), [&](sd_event_source** source, void* data) {
    return sd_event_add_io(event_.get(), source, fd, EPOLLIN, call_handler<int, std::uint32_t>, data);
  });
}

Result<EventSource> EventLoop::on_signal(int signal, std::function<void()> handler) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return add(std::move(handler), [&](sd_event_source** source, void* data) {
    return sd_event_add_signal(event_.get(), source, signal, call_handler<const signalfd_siginfo*>, data);
  });
}

Result<EventSource> EventLoop::on_folder(const std::string& folder, std::uint32_t mask, FolderHandler& handler) {
  const auto call = [](sd_event_source* /*source*/, const inotify_event* event, void* data) {
    (*static_cast<FolderHandler*>(data))(*event);
    return 0;
  };
  return add({}, [&](sd_event_source** source, void* /*data*/) {
    return sd_event_add_inotify(event_.get(), source, folder.c_str(), mask, call, &handler);
  });
}

Result<EventSource> EventLoop::timer(std::function<void()> handler) {
  // The default accuracy would let every timer be a quarter of a second late.
  constexpr std::uint64_t kAccuracyMicroseconds = 1;
  EventSource timer = TRY(add(std::move(handler), [&](sd_event_source** source, void* data) {
    return sd_event_add_time(event_.get(), source, CLOCK_MONOTONIC, 0, kAccuracyMicroseconds,
                             call_handler<std::uint64_t>, data);
  }));
  timer.set_enabled(false);
  return timer;
}

Result<void> EventLoop::run() {
  sd_event* const event = event_.get();
  const auto wait = [event] {
    const Waiting waiting;
    const int pending = sd_event_prepare(event);
    return pending == 0 ? sd_event_wait(event, UINT64_MAX) : pending;
  };
  // As sd_event_loop, which does not tell when it waits.
  while (sd_event_get_state(event) != SD_EVENT_FINISHED) {
    int result = wait();
    if (result > 0) result = sd_event_dispatch(event);
    if (result < 0) return system_failure("the event loop failed", -result);
  }
  return {};
}

bool EventLoop::run_once(std::chrono::milliseconds patience) {
  return sd_event_run(event_.get(), static_cast<std::uint64_t>(std::chrono::microseconds(patience).count())) > 0;
}

int EventLoop::fd() const { return sd_event_get_fd(event_.get()); }

void EventLoop::stop() { sd_event_exit(event_.get(), 0); }

}  // namespace coreward
