#include "agent/isolcpus/device_server.h"

#include <condition_variable>
#include <mutex>

#include <device_plugin.grpc.pb.h>
#include <grpcpp/grpcpp.h>

#include "agent/isolcpus/unix_channel.h"
#include "policy/placement/isolated.h"
#include "topology/base/path.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;
namespace api = v1beta1;

constexpr auto kRegistrationTimeout = 20s;
// gRPC does not wake a synchronous handler when its caller hangs up, so ListAndWatch polls this often.
constexpr auto kHangUpCheck = 30s;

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

api::ListAndWatchResponse to_wire(const std::vector<IsolatedDevice>& devices) {
  api::ListAndWatchResponse list;
  for (const IsolatedDevice& device : devices) {
    api::ListAndWatchResponse::Device& entry = *list.add_devices();
    entry.set_id(std::to_string(device.cpu));
    entry.set_health(device.healthy ? "Healthy" : "Unhealthy");
    if (device.node) entry.mutable_topology()->add_nodes()->set_id(*device.node);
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
  grpc::Status GetDevicePluginOptions(grpc::ServerContext* /*context*/, const api::Empty* /*request*/,
                                      api::DevicePluginOptions* options) override {
    options->set_get_preferred_allocation_available(true);
    return grpc::Status::OK;
  }

  grpc::Status ListAndWatch(grpc::ServerContext* context, const api::Empty* /*request*/,
                            grpc::ServerWriter<api::ListAndWatchResponse>* stream) override {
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
  grpc::Status GetPreferredAllocation(grpc::ServerContext* /*context*/, const api::PreferredAllocationRequest* request,
                                      api::DeviceSets* sets) override {
    const std::lock_guard lock(mutex_);
    const PickTopology topology(machine_, View::kActual);
    for (const api::PreferredAllocationRequest::Container& container : request->containers()) {
      api::DeviceSets::Set& set = *sets->add_containers();
      const std::optional<CpuSet> picked =
          pick_isolated(topology, cpus_named(container.available()).value_or(CpuSet()),
                        cpus_named(container.must_include()).value_or(CpuSet()), container.allocation_size());
      for (const int cpu : picked.value_or(CpuSet())) set.add_ids(std::to_string(cpu));
    }
    return grpc::Status::OK;
  }

  // Nothing is pinned here. coreward's service reads the allocation from the kubelet's checkpoint, and sets the cpuset.
  grpc::Status Allocate(grpc::ServerContext* /*context*/, const api::DeviceSets* sets,
                        api::AllocateResponse* allocations) override {
    const std::lock_guard lock(mutex_);
    for (const api::DeviceSets::Set& set : sets->containers()) {
      const std::optional<CpuSet> cpus = cpus_named(set.ids());
      if (!cpus || !machine_.isolated().includes(*cpus))
        return {grpc::StatusCode::INVALID_ARGUMENT,
                "coreward: the isolated CPUs that are online are " + machine_.isolated().str()};
      api::AllocateResponse::Variable& variable = *allocations->add_containers()->add_envs();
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

Result<void> register_with_kubelet(const std::string& resource) {
  api::RegisterRequest request;
  request.set_version("v1beta1");
  request.set_endpoint(file_name_of(kPluginSocket));
  request.set_resource_name(resource);
  request.mutable_options()->set_get_preferred_allocation_available(true);

  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kRegistrationTimeout);
  api::Empty reply;
  const grpc::Status status =
      api::Registration::NewStub(channel_to(kKubeletSocket))->Register(&context, request, &reply);
  if (status.ok()) return {};
  return system_failure("cannot register with the kubelet: " + status.error_message());
}

}  // namespace

Result<std::unique_ptr<DeviceServer>> DeviceServer::start(const Machine& machine, const std::string& resource) {
  auto server = std::make_unique<Server>(machine);
  TRY(server->listen());
  TRY(register_with_kubelet(resource));
  return server;
}

}  // namespace coreward
