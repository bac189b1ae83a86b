#include "agent/nri/plugin.h"

#include <array>
#include <cerrno>
#include <utility>

#include <malloc.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "agent/log.h"
#include "cgroupfs/files.h"
#include "topology/process.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::string_view kSocketPath = "/run/nri/nri.sock";
// A new socket is an event, so retries are only for the moment before the runtime listens on it.
constexpr std::chrono::milliseconds kFirstRetry = 50ms;
constexpr std::chrono::milliseconds kLastRetry = 1h;
// Some runtimes neither answer nor close after a failed handshake.
constexpr auto kHandshakePatience = 60s;
// By then the runtime has carried out a reply's updates, or failed to, which it never tells.
constexpr auto kAuditDelay = 2s;
// The runtime drops a plugin that keeps it waiting for 2 s.
constexpr auto kAuditSlice = 100ms;
constexpr auto kSaveDelay = 50ms;
constexpr std::size_t kMostUnsent = 4 * kLargestMessage;

PlacementState remembered_state() {
  const Result<std::optional<PlacementState>> state = load_placement(Root());
  if (!state)
    log(Severity::kWarning, state.error().message + "; rebuilding it from the runtime",
        {{"WARNING_ID", "state-unusable"}});
  return state.value_or(std::nullopt).value_or(PlacementState());
}

Result<Descriptor> connect_to_runtime() {
  sockaddr_un address{AF_UNIX, {}};
  kSocketPath.copy(address.sun_path, kSocketPath.size());
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (socket && ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    return socket;
  const int error_number = errno;
  return system_failure("no runtime with NRI enabled answers at " + std::string(kSocketPath), error_number);
}

}  // namespace

Plugin::Plugin(EventLoop& loop, PlacerSettings settings, const Hierarchy& hierarchy, Publish publish)
    : loop_(loop),
      publish_(std::move(publish)),
      cgroups_(make_container_cgroups(Root(), hierarchy)),
      placer_(std::move(settings), *cgroups_, remembered_state()),
      retry_(kFirstRetry) {}

Result<std::unique_ptr<Plugin>> Plugin::start(EventLoop& loop, PlacerSettings settings, const Hierarchy& hierarchy,
                                              Publish publish) {
  std::unique_ptr<Plugin> plugin(new Plugin(loop, std::move(settings), hierarchy, std::move(publish)));
  Plugin* const self = plugin.get();
  self->watcher_ = TRY(Watcher::create(Watcher::Kind::kCgroups));
  self->path_events_ = TRY(loop.on_readable(self->watcher_->fd(), [self] { self->on_paths(); }));
  self->connect_timer_ = TRY(loop.timer([self] { self->connect(); }));
  self->audit_timer_ = TRY(loop.timer([self] { self->audit(); }));
  self->save_timer_ = TRY(loop.timer([self] { self->save(); }));
  self->connect();
  return plugin;
}

void Plugin::reconfigure(PlacerSettings settings) {
  placer_.reconfigure(std::move(settings));
  audit_by(Clock::now());
}

void Plugin::check() {
  if (!session_) connect();
  placer_.sweep();
  audit();
}

void Plugin::connect() {
  if (session_ && session_->is_synchronized()) return;
  if (session_) return disconnect("the runtime did not finish the NRI handshake");
  watch_paths();
  Result<Descriptor> socket = connect_to_runtime();
  Result<EventSource> events =
      socket ? loop_.on_readable(socket->get(), [this] { on_socket(); }) : Failure(socket.error());
  if (!events) return disconnect(events.error().message);
  // The old source goes before its descriptor does.
  socket_events_ = std::move(*events);
  socket_ = std::move(*socket);
  session_.emplace(placer_);
  unsent_ = Session::greeting();
  socket_events_->set_wants_write(true);
  connect_timer_.fire_at(Clock::now() + kHandshakePatience);
}

// The event source stays until the next connection, because this may run inside its handler.
void Plugin::disconnect(const std::string& why) {
  if (socket_events_) socket_events_->set_enabled(false);
  if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
  session_.reset();
  if (std::exchange(disconnected_, why) != why)
    log(Severity::kWarning, "placing nothing: " + why, {{"WARNING_ID", "placement-inactive"}});
  connect_timer_.fire_at(Clock::now() + retry_);
  retry_ = std::min(2 * retry_, kLastRetry);
  save_soon();
}

void Plugin::on_socket() {
  const bool was_synchronized = session_->is_synchronized();
  const Result<void> exchanged = exchange();
  cgroups_->finish();
  if (!exchanged) return disconnect(exchanged.error().message);
  socket_events_->set_wants_write(!unsent_.empty());
  if (!session_->is_synchronized()) return;
  if (!was_synchronized) {
    log(Severity::kInfo, "placing containers for " + session_->runtime());
    disconnected_.clear();
    retry_ = kFirstRetry;
    connect_timer_.set_enabled(false);
    // The runtime's list was the largest thing that we will ever hold.
    ::malloc_trim(0);
  }
  audit_by(Clock::now() + (placer_.is_behind() ? 0s : kAuditDelay));
  save_soon();
}

Result<void> Plugin::exchange() {
  std::array<char, 65536> buffer;
  const ssize_t received = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
  if (received == 0 || (received < 0 && errno != EAGAIN))
    return system_failure("the runtime closed the NRI connection");
  if (received > 0) unsent_ += TRY(session_->receive({buffer.data(), static_cast<std::size_t>(received)}));
  if (unsent_.empty()) return {};
  const ssize_t sent = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  if ((sent < 0 && errno != EAGAIN) || unsent_.size() > kMostUnsent)
    return system_failure("the runtime stopped reading the NRI connection");
  unsent_.erase(0, static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
  return {};
}

void Plugin::watch_paths() {
  // The kubelet puts a pod's quota back when it resizes the pod.
  std::set<std::string> paths = placer_.quota_files();
  paths.erase("");
  paths.emplace(kSocketPath);
  (void)watcher_->watch(paths);
}

void Plugin::on_paths() {
  if (!watcher_->drain()) return;
  if (session_) return audit_by(Clock::now() + kSaveDelay);
  retry_ = kFirstRetry;
  connect();
}

void Plugin::audit_by(Instant when) {
  audit_at_ = std::min(when, audit_at_.value_or(when));
  audit_timer_.fire_at(*audit_at_);
}

void Plugin::audit() {
  audit_at_.reset();
  audit_timer_.set_enabled(false);
  const bool was_behind = placer_.is_behind();
  watch_paths();
  if (!placer_.audit(kAuditSlice)) {
    audit_by(Clock::now() + 1ms);
  } else if (was_behind) {
    // An earlier reply's update may still be on its way, and undo this.
    audit_by(Clock::now() + kAuditDelay);
  }
  cgroups_->finish();
  save();
}

void Plugin::save_soon() {
  if (!std::exchange(save_is_set_, true)) save_timer_.fire_at(Clock::now() + kSaveDelay);
}

void Plugin::save() {
  save_is_set_ = false;
  save_timer_.set_enabled(false);
  PlacementState state = placer_.state();
  static const Process kSelf = read_process(Root(), ::getpid()).value_or(Process());
  state.pid = ::getpid();
  state.start_ticks = kSelf.start_ticks;
  if (!session_ || !session_->is_synchronized())
    state.inactive = disconnected_.empty() ? "connecting to the runtime" : disconnected_;
  if (state == saved_ && !save_failed_ && Root().exists(kPlacementFile)) return;
  // Without the file a restart loses only the idle CPUs, so a failure stops nothing.
  const Result<void> written = replace_file(kPlacementFile, format_placement(state));
  if (!written && !save_failed_) log(Severity::kWarning, written.error().message, {{"WARNING_ID", "state-not-saved"}});
  save_failed_ = !written;
  publish_(state);
  saved_ = std::move(state);
}

}  // namespace coreward
