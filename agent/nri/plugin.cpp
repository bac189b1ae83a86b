#include "agent/nri/plugin.h"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include <malloc.h>
#include <sys/socket.h>

#include "agent/service/events/hang_watch.h"
#include "cgroupfs/files.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A new socket is an event, so retries are only for the moment before the runtime listens on it.
constexpr std::chrono::milliseconds kFirstRetry = 50ms;
constexpr std::chrono::milliseconds kLastRetry = 1h;
// A report copies the ledger, so a burst of events gets only one.
constexpr auto kReportDelay = 50ms;
constexpr auto kLongestWaitForQuiet = 500ms;
// When the placer expects a change that no event will tell, it looks this often, and after that once a minute.
constexpr auto kSweepInterval = Placer::kCreationPatience;
constexpr int kSweepsOnRequest = 4;
constexpr std::size_t kMostUnsent = 4 * kLargestMessage;

}  // namespace

Plugin::Plugin(EventLoop loop, Placer placer, std::string socket_path, std::chrono::milliseconds configure_patience)
    : loop_(std::move(loop)),
      placer_(std::move(placer)),
      socket_path_(std::move(socket_path)),
      configure_patience_(configure_patience),
      retry_(kFirstRetry) {}

Result<std::unique_ptr<Plugin>> Plugin::start(Placer placer, std::string socket_path,
                                              std::chrono::milliseconds configure_patience, Handover inherited) {
  EventLoop loop = TRY(EventLoop::create(EventLoop::Watchdog::kLeave));
  std::unique_ptr<Plugin> plugin(
      new Plugin(std::move(loop), std::move(placer), std::move(socket_path), configure_patience));
  Plugin* const self = plugin.get();
  self->watcher_ = TRY(Watcher::create(self->loop_, Watcher::Paths::kCgroups, [self] {
    if (self->session_) return;
    self->retry_ = kFirstRetry;
    self->connect();
  }));
  self->order_events_ = TRY(self->loop_.on_readable(self->orders_.fd(), [self] { self->on_orders(); }));
  self->connect_timer_ = TRY(self->loop_.timer([self] { self->connect(); }));
  self->report_timer_ = TRY(self->loop_.timer([self] { self->report(); }));
  self->sweep_timer_ = TRY(self->loop_.timer([self] {
    if (--self->sweeps_left_ > 0) self->sweep_timer_.fire_within(kSweepInterval);
    self->placer_.sweep();
    self->report();
  }));
  if (const Result<void> taken = inherited.socket ? self->take_over(inherited) : Result<void>(); !taken) {
    self->session_.reset();
    ::shutdown(inherited.socket.get(), SHUT_RDWR);
    self->placer_.log(
        {.message = "registering with the runtime anew, since the last service's connection is of no use: " +
                    taken.error().message,
         .severity = Severity::kInfo});
  }
  if (!self->session_) self->connect();
  self->thread_ = std::thread([self] {
    const WatchedThread watched(WatchedThread::Role::kPlugin);
    // Nobody would answer the runtime any more, so it is better that systemd starts us again.
    if (!self->loop_.run()) std::abort();
  });
  return plugin;
}

void Plugin::stop() {
  if (!thread_.joinable()) return;
  orders_.post([](Orders& orders) { orders.stop = true; });
  {
    const std::scoped_lock lock(quiet_mutex_);
    is_stopping_ = true;
    quiet_changed_.notify_one();
  }
  thread_.join();
  if (heir_ && session_) hand_over();
}

// The thread answers each request as it reads it. So one that is unanswered now is either still in the socket, or cut
// short in the session's decoder, or has its reply in `unsent_`.
void Plugin::hand_over() {
  Result<std::string> state = session_->hand_over(unsent_);
  if (!state) return;
  socket_events_.reset();
  heir_({std::move(socket_), *std::move(state)});
}

Result<void> Plugin::take_over(Handover& inherited) {
  unsent_ = TRY(session_.emplace(placer_).take_over(inherited.state));
  TRY(serve(inherited.socket));
  if (session_->is_synchronized()) {
    placer_.log({.message = "took over the connection to " + session_->runtime(), .severity = Severity::kInfo});
    sweep_if_asked();
  }
  report();
  return {};
}

void Plugin::reconfigure(PlacerSettings settings) {
  orders_.post([&](Orders& orders) { orders.settings = std::move(settings); });
}

Result<void> Plugin::on_report(EventLoop& loop, std::function<void()> handler) {
  report_events_ = TRY(loop.on_readable(report_fd(), std::move(handler)));
  return {};
}

void Plugin::on_orders() {
  Orders orders = orders_.take();
  if (orders.stop) loop_.stop();
  if (orders.settings) placer_.reconfigure(*std::move(orders.settings));
  if (!session_ && !orders.stop) connect();
  // A sweep reads every container's cgroup, and at a stop the runtime may be waiting for our successor.
  if (!orders.stop) placer_.sweep();
  report();
}

void Plugin::connect() {
  // containerd sends its list only once every container that it is stopping has ended, however long that takes. New
  // containers queue up behind that, and would start unplaced if we hung up.
  if (session_ && session_->is_configured()) return;
  if (session_) return disconnect("the runtime did not finish the NRI handshake");
  (void)watcher_->watch({socket_path_});
  Result<Descriptor> socket = connect_to(socket_path_, "no runtime with NRI enabled");
  const Result<void> served = socket ? serve(*socket) : Failure(socket.error());
  if (!served) return disconnect(served.error().message);
  session_.emplace(placer_);
  unsent_ = Session::greeting();
}

// It takes the socket, unless it fails.
Result<void> Plugin::serve(Descriptor& socket) {
  // The old source goes before its descriptor does.
  socket_events_ = TRY(loop_.on_readable(socket.get(), [this] { on_socket(); }));
  socket_ = std::move(socket);
  socket_events_->set_wants_write(true);
  connect_timer_.fire_at(Clock::now() + configure_patience_);
  return {};
}

// The event source stays until the next connection, because this may run inside its handler.
void Plugin::disconnect(const std::string& why) {
  if (socket_events_) socket_events_->set_enabled(false);
  if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
  session_.reset();
  if (std::exchange(disconnected_, why) != why)
    placer_.log(placer_.only_listens() ? Diagnostic{"tuning-inactive", "no pod is tuned: " + why, Severity::kInfo}
                                       : Diagnostic{"placement-inactive", "placing nothing: " + why});
  connect_timer_.fire_at(Clock::now() + retry_);
  retry_ = std::min(2 * retry_, kLastRetry);
  report_soon();
}

void Plugin::on_socket() {
  const bool was_synchronized = session_->is_synchronized();
  const Result<void> exchanged = exchange();
  if (!exchanged) return disconnect(exchanged.error().message);
  socket_events_->set_wants_write(!unsent_.empty());
  if (!session_->is_synchronized()) return report_soon();
  if (!was_synchronized) {
    const char* const doing = placer_.only_listens() ? "reading annotations from " : "placing containers for ";
    placer_.log({.message = doing + session_->runtime(), .severity = Severity::kInfo});
    disconnected_.clear();
    retry_ = kFirstRetry;
    connect_timer_.set_enabled(false);
    // The runtime's list was the largest thing that we will ever hold.
    ::malloc_trim(0);
  }
  sweep_if_asked();
  report_soon();
}

void Plugin::sweep_if_asked() {
  if (!placer_.take_sweep_request()) return;
  sweeps_left_ = kSweepsOnRequest;
  sweep_timer_.fire_within(kSweepInterval);
}

Result<void> Plugin::exchange() {
  std::array<char, 65536> buffer;
  const ssize_t received = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (received == 0 || (received < 0 && errno != EAGAIN))
    return system_failure("the runtime closed the NRI connection");
  const std::uint64_t quiet_starts = placer_.quiet_starts();
  if (received > 0) unsent_ += TRY(session_->receive({buffer.data(), static_cast<std::size_t>(received)}));
  // An audit that is under way learns of this reply before the runtime acts on it.
  generation_ = placer_.generation();
  if (placer_.quiet_starts() != quiet_starts) wait_until_quiet();
  if (unsent_.empty()) return {};
  const ssize_t sent = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if ((sent < 0 && errno != EAGAIN) || unsent_.size() > kMostUnsent)
    return system_failure("the runtime stopped reading the NRI connection");
  unsent_.erase(0, static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
  return {};
}

void Plugin::confirm_quiet(std::uint64_t quiet_starts) {
  const std::scoped_lock lock(quiet_mutex_);
  confirmed_starts_ = quiet_starts;
  quiet_changed_.notify_one();
}

void Plugin::wait_until_quiet() {
  report();
  std::unique_lock lock(quiet_mutex_);
  quiet_changed_.wait_for(lock, kLongestWaitForQuiet,
                          [this] { return is_stopping_ || confirmed_starts_ >= placer_.quiet_starts(); });
}

void Plugin::report_soon() {
  if (placer_.needs_audit()) return report();
  report_timer_.fire_within(kReportDelay);
}

void Plugin::report() {
  report_timer_.set_enabled(false);
  PlacerReport report = placer_.take_report();
  generation_ = report.generation;
  if (!session_ || !session_->is_configured()) {
    report.state->inactive = disconnected_.empty() ? "connecting to the runtime" : disconnected_;
  } else if (!session_->is_synchronized()) {
    report.state->inactive = "waiting for the runtime to list its containers";
  }
  reports_.post([&](PlacerReport& waiting) {
    report.needs_audit = report.needs_audit || waiting.needs_audit;
    std::move(report.log.begin(), report.log.end(), std::back_inserter(waiting.log));
    report.log = std::move(waiting.log);
    // The older report is then freed outside the lock.
    std::swap(waiting, report);
  });
}

}  // namespace coreward
