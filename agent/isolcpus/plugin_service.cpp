#include "agent/isolcpus/plugin_service.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include <fmt/core.h>
#include <systemd/sd-daemon.h>

#include "agent/inputs/node/usable_node.h"
#include "agent/isolcpus/device_server.h"
#include "agent/isolcpus/pod_resources_server.h"
#include "agent/log.h"
#include "agent/service/events/event_loop.h"
#include "agent/service/events/kernel_events.h"
#include "agent/service/events/watcher.h"
#include "cgroupfs/files.h"
#include "cgroupfs/state_file.h"
#include "policy/placement/isolated.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kResyncPeriod = 60s;
constexpr auto kFilesSettle = 200ms;
// Retry soon: after a reboot, a pod that the kubelet admits before we have registered fails for good.
constexpr std::chrono::milliseconds kFirstRetry = 20ms;

struct Offer {
  std::string resource;
  Machine machine;  // whose isolated CPUs lack those of the host's pinned daemons
};

// Fails with the reason why nothing is offered.
Result<Offer> wanted_offer(const UsableNode& inputs, const Result<Decision>& decision) {
  if (!inputs.node || inputs.node->essentials_only) return system_failure("the configuration is broken");
  const Node& node = *inputs.node;
  const OwnSettings& own = node.config.settings.own;
  if (!own.isolated.offers()) return system_failure("isolated.offer is off");
  if (own.mode.value == Mode::kObserve) return system_failure("the mode is \"observe\"");
  if (isolated_devices(node.machine).empty())
    return system_failure(node.machine.ignore_isolcpus ? "ignore_isolcpus exists" : "the kernel isolates no CPU");
  if (!decision) return Failure(decision.error());
  if (!decision->in_force.offers_isolated) return system_failure("no container is placed; see `coreward status`");
  Offer offer{own.isolated.resource_name(), node.machine};
  offer.machine.kernel_isolated -= decision->in_force.pools.of_daemons;
  return offer;
}

// Every event, whatever its source, schedules the same full reconcile().
class PluginService {
 public:
  PluginService(EventLoop& loop, ConfigOverrides overrides) : loop_(loop), overrides_(std::move(overrides)) {}

  Result<void> start() {
    // Signals are blocked before gRPC starts its threads, which would otherwise receive them.
    for (const int signal : {SIGTERM, SIGINT})
      sources_.push_back(TRY(loop_.on_signal(signal, [this] { loop_.stop(); })));
    sources_.push_back(TRY(loop_.on_signal(SIGHUP, [this] { on_event(0ms); })));
    timer_ = TRY(loop_.timer([this] { reconcile(); }));
    files_ = TRY(Watcher::create(loop_, Watcher::Paths::kFiles, [this] { on_event(kFilesSettle); }));
    kubelet_ = TRY(Watcher::create(loop_, Watcher::Paths::kCgroups, [this] {
      kubelet_is_new_ = true;
      on_event(0ms);
    }));
    hotplug_ = TRY(listen_for_hotplug());
    sources_.push_back(TRY(loop_.on_readable(hotplug_.get(), [this] {
      if (drain_hotplug(hotplug_)) on_event(kFilesSettle);
    })));
    on_event(0ms);
    return {};
  }

 private:
  void on_event(std::chrono::milliseconds delay) {
    retry_ = kFirstRetry;
    timer_.fire_within(delay);
  }

  void reconcile() {
    timer_.fire_within(kResyncPeriod);
    inputs_ = read_usable_node(Root(), overrides_, inputs_, [](const Node& node) { return decide(node); });
    const Result<Decision> decision = inputs_.decision ? *std::exchange(inputs_.decision, std::nullopt)
                                      : inputs_.node   ? decide(*inputs_.node)
                                                       : system_failure("the configuration is broken");
    const std::string fault = inputs_.fault ? inputs_.fault->message : "";
    if (std::exchange(fault_, fault) != fault && !fault.empty()) log({"configuration-broken", fault, Severity::kError});
    if (files_->watch(inputs_.watched).value_or(false)) timer_.fire_within(kFilesSettle);
    (void)kubelet_->watch({kKubeletSocket});

    const Result<std::string> offered = wanted_offer(inputs_, decision).and_then([this](const Offer& wanted) {
      return offer(wanted.resource, wanted.machine);
    });
    if (!offered) server_.reset();
    std::string status = offered ? "Offering " + *offered : "Offering nothing: " + offered.error().message;
    const Result<std::string> served = serve_pod_resources(decision);
    if (!served || !served->empty())
      status +=
          served ? "; serving PodResources on " + *served : "; not serving PodResources: " + served.error().message;
    if (std::exchange(status_, status) == status) return;
    log(served ? Severity::kInfo : Severity::kError, status);
    sd_notifyf(0, "STATUS=%s", printable(status).c_str());
  }

  // Returns the socket, or nothing if none is wanted. It serves under the static policy too, so that an exporter can be
  // pointed here before a migration.
  Result<std::string> serve_pod_resources(const Result<Decision>& decision) {
    const Config config = inputs_.node ? inputs_.node->config : Config();
    const MaybeSetting<std::string>& socket = config.settings.own.pod_resources_socket;
    const PodResourcesServer::Sockets sockets{socket ? socket->value : "", config.pod_resources_socket()};
    if (std::exchange(sockets_, sockets) != sockets || !Root().exists(sockets.own)) pod_resources_.reset();
    if (!socket) return "";
    const bool places =
        decision && decision->in_force.places_containers && config.settings.own.mode.value == Mode::kEnforce;
    if (!pod_resources_) pod_resources_ = TRY(PodResourcesServer::start(sockets, places));
    pod_resources_->expect_placement(places);
    return sockets.own;
  }

  // Registers with the kubelet if needed, and returns the text for the status line.
  Result<std::string> offer(const std::string& resource, const Machine& machine) {
    // A kubelet that starts deletes every socket in the folder, and makes its own anew.
    const bool has_pending_event = kubelet_->drain();
    const bool is_stale = std::exchange(kubelet_is_new_, false) || has_pending_event || !Root().exists(kPluginSocket);
    if (std::exchange(resource_, resource) != resource || is_stale || (server_ && server_->is_abandoned()))
      server_.reset();
    if (!server_) {
      if (!Root().exists(kKubeletSocket)) return system_failure("waiting for the kubelet");
      Result<std::unique_ptr<DeviceServer>> started = DeviceServer::start(machine, resource);
      if (!started) {
        timer_.fire_within(std::exchange(retry_, std::min(2 * retry_, kResyncPeriod)));
        return Failure(started.error());
      }
      server_ = std::move(*started);
      status_.clear();
    }
    server_->update(machine);
    const CpuSet offline = (machine.kernel_isolated & machine.present) - machine.online;
    return fmt::format("CPUs {} as {}{}", (machine.isolated() | offline).str(), resource,
                       offline.empty() ? "" : "; " + offline.str() + " offline");
  }

  EventLoop& loop_;
  ConfigOverrides overrides_;
  UsableNode inputs_;
  std::unique_ptr<Watcher> files_;
  std::unique_ptr<Watcher> kubelet_;
  Descriptor hotplug_;
  std::vector<EventSource> sources_;
  EventSource timer_;
  std::chrono::milliseconds retry_ = kFirstRetry;
  bool kubelet_is_new_ = false;
  std::unique_ptr<DeviceServer> server_;
  std::string resource_;
  std::unique_ptr<PodResourcesServer> pod_resources_;
  PodResourcesServer::Sockets sockets_;
  std::string fault_;
  std::string status_;
};

}  // namespace

Result<void> serve_kubelet_apis(const ConfigOverrides& overrides) {
  log_to_journal_if_connected();
  std::signal(SIGPIPE, SIG_IGN);
  // A second instance would keep replacing the socket of the first.
  TRY(make_folder(kStateFolder));
  const Result<Descriptor> only_one = lock_file("/run/coreward/isolcpus.lock", 0ms);
  if (!only_one) return within("is coreward-isolcpus running already?", only_one.error());
  EventLoop loop = TRY(EventLoop::create());
  PluginService service(loop, overrides);
  TRY(service.start());
  sd_notify(0, "READY=1");
  return loop.run();
}

}  // namespace coreward
