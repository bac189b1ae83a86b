#include "agent/isolcpus/device_server.h"

#include <condition_variable>
#include <mutex>

#include <device_plugin.grpc.pb.h>
#include <grpcpp/grpcpp.h>

#include "agent/formats/config_files.h"
#include "policy/placement/isolated.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;
namespace api = v1beta1;

constexpr auto kRegistrationPatience = 20s;
// A synchronous handler can only ask whether its caller has gone.
constexpr auto kHangUpCheck = 30s;

std::string address_of(const char* socket) { return std::string("unix:") + socket; }

// A device's id is its CPU's number.
std::optional<CpuSet> cpus_named(const google::protobuf::RepeatedPtrField<std::string>& ids) {
  CpuSet cpus;
  for (const std::string& id : ids) {
    const std::optional<unsigned> cpu = parse_integer<unsigned>(id);
    if (!cpu || *cpu >= kMaxCpus) return std::nullopt;
    cpus.insert(static_cast<int>(*cpu));
  }
  return cpus;
}

api::DeviceList to_wire(const std::vector<IsolatedDevice>& devices) {
  api::DeviceList list;
  for (const IsolatedDevice& device : devices) {
    api::DeviceList::Device& entry = *list.add_devices();
    entry.set_id(std::to_string(device.cpu));
    entry.set_health(device.healthy ? "Healthy" : "Unhealthy");
    if (device.node) entry.mutable_place()->add_nodes()->set_id(*device.node);
  }
  return list;
}

class Server final : public DeviceServer, api::DevicePlugin::Service {
 public:
  explicit Server(Machine machine) : machine_(std::move(machine)) {}

  ~Server() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + 1s);
    server_.reset();
  }

  Result<void> listen() {
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address_of(kPluginSocket), grpc::InsecureServerCredentials());
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
    if (!server_) return system_failure(std::string("cannot listen on ") + kPluginSocket);
    return {};
  }

  void update(const Machine& machine) override {
    const std::lock_guard lock(mutex_);
    machine_ = machine;
    changed_.notify_all();
  }

  bool is_abandoned() const override {
    const std::lock_guard lock(mutex_);
    return was_watched_ && watchers_ == 0;
  }

 private:
  grpc::Status GetDevicePluginOptions(grpc::ServerContext* /*context*/, const api::Nothing* /*request*/,
                                      api::Options* options) override {
    options->set_has_preference(true);
    return grpc::Status::OK;
  }

  grpc::Status ListAndWatch(grpc::ServerContext* context, const api::Nothing* /*request*/,
                            grpc::ServerWriter<api::DeviceList>* stream) override {
    std::unique_lock lock(mutex_);
    was_watched_ = true;
    ++watchers_;
    std::optional<std::vector<IsolatedDevice>> sent;
    for (bool is_open = true; is_open && !stopping_ && !context->IsCancelled();) {
      std::vector<IsolatedDevice> devices = isolated_devices(machine_);
      if (devices == sent) {
        changed_.wait_for(lock, kHangUpCheck);
        continue;
      }
      lock.unlock();
      is_open = stream->Write(to_wire(devices));
      lock.lock();
      sent = std::move(devices);
    }
    --watchers_;
    return grpc::Status::OK;
  }

  // An error would fail the pod for good. With no preference, the kubelet chooses.
  grpc::Status GetPreferredAllocation(grpc::ServerContext* /*context*/, const api::Choices* choices,
                                      api::DeviceSets* sets) override {
    const std::lock_guard lock(mutex_);
    const PickTopology topology(machine_, View::kActual);
    for (const api::Choices::Choice& choice : choices->containers()) {
      api::DeviceSets::Set& set = *sets->add_containers();
      const std::optional<CpuSet> picked =
          pick_isolated(topology, cpus_named(choice.available()).value_or(CpuSet()),
                        cpus_named(choice.required()).value_or(CpuSet()), choice.count());
      for (const int cpu : picked.value_or(CpuSet())) set.add_ids(std::to_string(cpu));
    }
    return grpc::Status::OK;
  }

  // This pins nothing. The service learns of the grant from the kubelet, and places the container.
  grpc::Status Allocate(grpc::ServerContext* /*context*/, const api::DeviceSets* sets,
                        api::Allocations* allocations) override {
    const std::lock_guard lock(mutex_);
    for (const api::DeviceSets::Set& set : sets->containers()) {
      const std::optional<CpuSet> cpus = cpus_named(set.ids());
      if (!cpus || !machine_.isolated().includes(*cpus))
        return {grpc::StatusCode::INVALID_ARGUMENT,
                "coreward: the isolated CPUs that are online are " + machine_.isolated().str()};
      api::Allocations::Variable& variable = *allocations->add_containers()->add_environment();
      variable.set_name("ISOLCPUS");
      variable.set_value(cpus->str());
    }
    return grpc::Status::OK;
  }

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Machine machine_;
  int watchers_ = 0;
  bool was_watched_ = false;
  bool stopping_ = false;
  std::unique_ptr<grpc::Server> server_;
};

Result<void> introduce(const std::string& resource) {
  api::Introduction introduction;
  introduction.set_version("v1beta1");
  introduction.set_socket_name(file_name_of(kPluginSocket));
  introduction.set_resource(resource);
  introduction.mutable_options()->set_has_preference(true);

  grpc::ChannelArguments arguments;
  // The default authority is the socket's path, which is no host name; and a shared connection would remember failures.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kRegistrationPatience);
  api::Nothing reply;
  const grpc::Status status =
      api::Registration::NewStub(
          grpc::CreateCustomChannel(address_of(kKubeletSocket), grpc::InsecureChannelCredentials(), arguments))
          ->Register(&context, introduction, &reply);
  if (status.ok()) return {};
  return system_failure("cannot register with the kubelet: " + status.error_message());
}

}  // namespace

Result<std::unique_ptr<DeviceServer>> DeviceServer::start(const Machine& machine, const std::string& resource) {
  auto server = std::make_unique<Server>(machine);
  TRY(server->listen());
  TRY(introduce(resource));
  return server;
}

}  // namespace coreward
