#include "agent/nri/session.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>
#include <handover.pb.h>
#include <nri.pb.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// In the order of their numbers, from 1. Runtimes from NRI 0.12 call these by name, and older ones StateChange.
enum class Event {
  kRunPod = 1,
  kStopPod,
  kRemovePod,
  kCreate,
  kPostCreate,
  kStart,
  kPostStart,
  kUpdate,
  kPostUpdate,
  kStop,
  kRemove
};
constexpr std::array kEventMethods{"RunPodSandbox",       "StopPodSandbox", "RemovePodSandbox",   "CreateContainer",
                                   "PostCreateContainer", "StartContainer", "PostStartContainer", "UpdateContainer",
                                   "PostUpdateContainer", "StopContainer",  "RemoveContainer"};

constexpr int bit_of(Event event) { return 1 << (static_cast<int>(event) - 1); }
// Every call holds a lock that all pod operations on the node wait for, so we ask for no more than we use.
constexpr int kSubscribed = 0x7ff & ~bit_of(Event::kPostCreate) & ~bit_of(Event::kPostStart);
// A runtime drops a plugin that asks for an event which it does not know. One that tells its NRI version knows this
// one.
constexpr int kUpdatePodBit = 1 << 11;

// Raise it when a service that skips a new field of handover.proto would go wrong.
constexpr std::uint32_t kHandoverVersion = 1;

constexpr int kStateCreated = 1;
constexpr int kStateStopped = 4;
constexpr int kUnknownError = 2;
constexpr int kUnimplemented = 12;

template <class Message>
Result<Message> parse(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) return system_failure("the runtime sent a message that cannot be read");
  return message;
}

std::optional<std::int64_t> request_of(const nri::Resources& resources) {
  const nri::Cpu& cpu = resources.cpu();
  // In an update, 0 means "as it is".
  if (cpu.shares().value() == 0) return std::nullopt;
  return request_milli_of(cpu.shares().value(), cpu.quota().value(), cpu.period().value());
}

std::optional<std::int64_t> quota_of(const nri::Cpu& cpu) {
  if (cpu.quota().value() <= 0) return std::nullopt;
  const std::uint64_t period = cpu.period().value() == 0 ? 100'000 : cpu.period().value();
  return static_cast<std::int64_t>(
      std::clamp<__int128_t>(__int128_t{cpu.quota().value()} * 1000 / period, 1, __int128_t{kMaxCpus} * 1000));
}

Sandbox from_wire(const nri::Pod& pod) {
  const nri::Pod::Linux& host = pod.host();
  Sandbox sandbox{.id = pod.id(),
                  .uid = pod.uid(),
                  .namespace_name = pod.namespace_name(),
                  .name = pod.name(),
                  .marks = {},
                  .request_milli = request_of(host.requests()).value_or(0),
                  .cgroup_parent = host.cgroup_parent(),
                  .cgroups_path = host.cgroups_path()};
  sandbox.has_runtime_class = !pod.runtime_handler().empty();
  sandbox.quota_milli = quota_of(host.requests().cpu());
  if (sandbox.quota_milli) *sandbox.quota_milli += quota_of(host.overhead().cpu()).value_or(0);
  for (const nri::Pod::Label& label : pod.labels()) sandbox.marks.labels[label.key()] = label.value();
  for (const nri::Pod::Label& annotation : pod.annotations()) {
    if (annotation.key() == kManagementAnnotation) sandbox.marks.management = true;
    if (TuningRequest::is_annotation(annotation.key())) sandbox.marks.tuning[annotation.key()] = annotation.value();
    // `explain` tells the pod's author of a misspelt one.
    keep_if_for_tuning(annotation.key(), annotation.value(), sandbox.marks.tuning);
  }
  return sandbox;
}

RuntimeContainer from_wire(const nri::Container& container, const nri::Resources& resources) {
  const nri::Cpu& cpu = resources.cpu();
  RuntimeContainer converted{.id = container.id(),
                             .sandbox_id = container.pod_id(),
                             .name = container.name(),
                             .started = container.state() > kStateCreated,
                             .request_milli = request_of(resources),
                             .quota_milli = quota_of(cpu),
                             .cpus = cpu.cpus(),
                             .mems = cpu.mems(),
                             .cgroups_path = container.host().cgroups_path(),
                             .devices = {}};
  for (const nri::Container::Device& device : container.host().devices()) {
    converted.devices.push_back({device.path(), device.type() == "b", device.major_number(), device.minor_number()});
  }
  return converted;
}

RuntimeContainer from_wire(const nri::Container& container) {
  return from_wire(container, container.host().resources());
}

void to_wire(const Assignment& assignment, nri::Resources& resources) {
  resources.mutable_cpu()->set_cpus(assignment.cpus);
  if (assignment.lifts_quota) resources.mutable_cpu()->mutable_quota()->set_value(-1);
}

// Messages that follow one another read as one, so a single update is built, however many there are to send.
template <class Message>
std::string with_updates(const Message& reply, const Assignments& assignments) {
  std::string bytes = reply.SerializeAsString();
  Message part;
  nri::Update& update = *part.add_updates();
  // CRI-O would otherwise fail one container's creation because another has just exited.
  update.set_ignore_failure(true);
  nri::Resources& resources = *update.mutable_host()->mutable_resources();
  for (const Assignment& assignment : assignments) {
    update.mutable_container_id()->assign(assignment.container_id);
    resources.mutable_cpu()->clear_quota();
    to_wire(assignment, resources);
    part.AppendToString(&bytes);
  }
  return bytes;
}

// The reply's payload.
Granted<std::string> handle(Placer& placer, Event event, const nri::Event& details) {
  const std::string& container_id = details.container().id();
  switch (event) {
    case Event::kRunPod:
      placer.run_sandbox(from_wire(details.pod()));
      break;
    case Event::kStopPod:
    case Event::kRemovePod:
      placer.stop_sandbox(details.pod().id());
      break;
    case Event::kCreate: {
      RuntimeContainer container = from_wire(details.container());
      container.started = false;
      return placer.create(from_wire(details.pod()), container).map([](const Placer::Creation& creation) {
        nri::CreateReply reply;
        if (creation.own) to_wire(*creation.own, *reply.mutable_adjustment()->mutable_host()->mutable_resources());
        return with_updates(reply, creation.others);
      });
    }
    case Event::kStart:
      placer.start(from_wire(details.pod()), from_wire(details.container()));
      break;
    case Event::kUpdate:
      return placer.update(container_id, from_wire(details.container(), details.wanted()))
          .map([](const Assignments& assignments) { return with_updates(nri::UpdatesReply(), assignments); });
    case Event::kStop:
      placer.forget(container_id);
      return with_updates(nri::UpdatesReply(), placer.pending());
    case Event::kRemove:
      placer.forget(container_id);
      break;
    default:
      placer.request_audit();
  }
  return "";
}

}  // namespace

std::string Session::greeting() {
  nri::Registration registration;
  registration.set_name("coreward");
  // The last to be asked, so that we see what the other plugins have set.
  registration.set_index("99");
  nri::Request request;
  request.set_service("nri.pkg.api.v1alpha1.Runtime");
  request.set_method("RegisterPlugin");
  request.set_payload(registration.SerializeAsString());
  return encode({WireMessage::kPluginCalls, 1, WireMessage::kRequest, request.SerializeAsString()});
}

Result<std::string> Session::receive(std::string_view bytes) {
  std::string output;
  const std::vector<WireMessage> messages = TRY(decoder_.feed(bytes));
  for (const WireMessage& message : messages) {
    if (message.connection == WireMessage::kPluginCalls) {
      const nri::Response response = TRY(parse<nri::Response>(message.body));
      if (response.status().code() != 0)
        return system_failure("the runtime refused us as a plugin: " + in_quotes(response.status().message()));
    } else if (message.type == WireMessage::kRequest) {
      const nri::Request request = TRY(parse<nri::Request>(message.body));
      Reply reply = TRY(answer(request.method(), request.payload()));
      nri::Response response;
      if (reply.code != 0) response.mutable_status()->set_code(reply.code);
      *(reply.code != 0 ? response.mutable_status()->mutable_message() : response.mutable_payload()) =
          std::move(reply.text);
      output += encode({message.connection, message.stream, WireMessage::kResponse, response.SerializeAsString()});
    }
  }
  return output;
}

Result<std::string> Session::hand_over(const std::string& unsent) const {
  if (!sandboxes_.empty() || !containers_.empty())
    return system_failure("the runtime has sent only a part of its list");
  handover::Connection stored;
  stored.set_version(kHandoverVersion);
  stored.set_events(kSubscribed | kUpdatePodBit);
  stored.set_runtime(runtime_);
  stored.set_is_synchronized(synchronized_);
  stored.set_unread(decoder_.unread());
  stored.set_unsent(unsent);
  stored.set_placer(TRY(placer_.hand_over()));
  return stored.SerializeAsString();
}

Result<std::string> Session::take_over(const std::string& state) {
  handover::Connection stored;
  if (!stored.ParseFromString(state) || stored.version() == 0) return system_failure("its state cannot be read");
  if (stored.version() > kHandoverVersion) return system_failure("its state was written by a later coreward");
  if (stored.events() != (kSubscribed | kUpdatePodBit)) return system_failure("it asked the runtime for other events");
  if (!TRY(decoder_.feed(stored.unread())).empty()) return system_failure("its state cannot be read");
  TRY(placer_.take_over(stored.placer()));
  runtime_ = stored.runtime();
  synchronized_ = stored.is_synchronized();
  return stored.unsent();
}

Result<Session::Reply> Session::answer(const std::string& method, const std::string& payload) {
  if (method == "Synchronize") return synchronize(payload);
  if (method == "Shutdown") return Reply{};
  if (method == "Configure") {
    const nri::ConfigureRequest request = TRY(parse<nri::ConfigureRequest>(payload));
    runtime_ = printable(request.runtime_name() + " " + request.runtime_version());
    placer_.set_runtime(request.runtime_name());
    nri::ConfigureReply reply;
    reply.set_events(kSubscribed | (request.nri_version().empty() ? 0 : kUpdatePodBit));
    return Reply{0, reply.SerializeAsString()};
  }
  if (method == "UpdatePodSandbox") {
    const nri::UpdatePodRequest request = TRY(parse<nri::UpdatePodRequest>(payload));
    // The shares here may have been read back from a cgroup's weight, which rounds them. The quota is exact.
    if (const std::optional<std::int64_t> limit = quota_of(request.wanted().cpu()))
      placer_.resize_sandbox(request.pod().id(), *limit, quota_of(request.overhead().cpu()).value_or(0));
    return Reply{};
  }

  Event event = Event::kPostUpdate;
  nri::Event details;
  if (method == "StateChange") {
    nri::StateChange change = TRY(parse<nri::StateChange>(payload));
    event = static_cast<Event>(change.event());
    details.mutable_pod()->Swap(change.mutable_pod());
    details.mutable_container()->Swap(change.mutable_container());
  } else if (const auto* const found = std::find(kEventMethods.begin(), kEventMethods.end(), method);
             found != kEventMethods.end()) {
    event = static_cast<Event>(found - kEventMethods.begin() + 1);
    details = TRY(parse<nri::Event>(payload));
  } else {
    return Reply{kUnimplemented, "coreward has no such method"};
  }
  // Until the runtime has listed what runs, any answer could give away a CPU that is in use.
  if (!synchronized_) return Reply{};
  const Granted<std::string> reply = handle(placer_, event, details);
  return reply ? Reply{0, *reply}
               : Reply{kUnknownError, "coreward: " + reply.error().reason + ": " + reply.error().message()};
}

Result<Session::Reply> Session::synchronize(const std::string& payload) {
  const nri::SynchronizeRequest request = TRY(parse<nri::SynchronizeRequest>(payload));
  for (const nri::Pod& pod : request.pods()) sandboxes_.push_back(from_wire(pod));
  for (const nri::Container& container : request.containers()) {
    if (container.state() != kStateStopped) containers_.push_back(from_wire(container));
  }
  if (std::max(sandboxes_.size(), containers_.size()) > kMostListed)
    return system_failure(fmt::format("the runtime lists more than {} pods or containers", kMostListed));

  // A long list comes in parts, and only the answer to the last may hold updates.
  nri::UpdatesReply reply;
  reply.set_more(request.more());
  if (request.more()) return Reply{0, reply.SerializeAsString()};
  synchronized_ = true;
  return Reply{0,
               with_updates(reply, placer_.synchronize(std::exchange(sandboxes_, {}), std::exchange(containers_, {})))};
}

}  // namespace coreward
