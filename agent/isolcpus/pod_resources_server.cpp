#include "agent/isolcpus/pod_resources_server.h"

#include <algorithm>
#include <atomic>
#include <filesystem>

#include <pod_resources.grpc.pb.h>
#include <sys/stat.h>

#include "agent/isolcpus/unix_channel.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/files.h"
#include "topology/base/path.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::chrono::seconds kKubeletPatience{20};

void fill_in(const CpuSet& cpus, google::protobuf::RepeatedField<std::int64_t>& ids) {
  if (ids.empty()) ids.Add(cpus.begin(), cpus.end());
}

// The API names a pod without its uid. A matched pod is removed from `placement`, so that an old and a new pod of the
// same name do not get the same CPUs.
void fill_in(Placement& placement, v1::PodResources& answer) {
  const auto pod = std::ranges::find_if(placement.pods, [&](const auto& entry) {
    const PodFacts& facts = entry.second.facts;
    return facts.name == answer.name() && facts.namespace_name == answer.namespace_name() && !entry.second.held.empty();
  });
  if (pod == placement.pods.end()) return;
  for (v1::PodResources::Container& container : *answer.mutable_containers())
    fill_in(pod->second.exclusive_of(container.name()), *container.mutable_cpu_ids());
  placement.pods.erase(pod);
}

class Relay final : public PodResourcesServer, v1::PodResourcesLister::Service {
 public:
  Relay(Sockets sockets, bool expects_placement)
      : sockets_(std::move(sockets)), expects_placement_(expects_placement) {}

  ~Relay() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
    server_.reset();
  }

  Result<void> listen() {
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address_of(sockets_.own), grpc::InsecureServerCredentials());
    builder.RegisterService(this);
    // The answers name every pod, so the socket is for root alone, like the kubelet's.
    const mode_t earlier = ::umask(S_IRWXG | S_IRWXO);
    server_ = builder.BuildAndStart();
    ::umask(earlier);
    if (!server_) return system_failure("cannot listen on " + printable(sockets_.own));
    return {};
  }

  void expect_placement(bool expected) override { expects_placement_ = expected; }

 private:
  using Stub = v1::PodResourcesLister::Stub;

  template <class Response, class FillIn>
  grpc::Status relay(grpc::Status (Stub::*method)(grpc::ClientContext*, const v1::Request&, Response*),
                     const grpc::ServerContext& caller, const v1::Request& request, Response& response,
                     FillIn fill) const {
    const std::unique_ptr<grpc::ClientContext> context = grpc::ClientContext::FromServerContext(caller);
    context->set_deadline(std::chrono::system_clock::now() + kKubeletPatience);
    Stub kubelet(channel_to(sockets_.kubelet));
    grpc::Status status = (kubelet.*method)(context.get(), request, &response);
    if (!status.ok()) return status;
    Result<std::optional<Placement>> placement = load_placed_containers(Root());
    if (placement && *placement) fill(**placement);
    if (placement && (*placement || !expects_placement_)) return status;
    // Fail the call: an exporter asks for the allocatable CPUs only once, and would keep an incomplete answer.
    return {grpc::StatusCode::UNAVAILABLE,
            "coreward: " + (placement ? "no container has been placed yet" : placement.error().message)};
  }

  grpc::Status List(grpc::ServerContext* context, const v1::Request* request, v1::ListResponse* response) override {
    return relay(&Stub::List, *context, *request, *response, [&](Placement& placement) {
      for (v1::PodResources& pod : *response->mutable_pods()) fill_in(placement, pod);
    });
  }

  grpc::Status GetAllocatableResources(grpc::ServerContext* context, const v1::Request* request,
                                       v1::AllocatableResponse* response) override {
    return relay(&Stub::GetAllocatableResources, *context, *request, *response, [&](const Placement& placement) {
      fill_in(placement.shared_pool | placement.isolated_pool, *response->mutable_cpu_ids());
    });
  }

  grpc::Status Get(grpc::ServerContext* context, const v1::Request* request, v1::GetResponse* response) override {
    return relay(&Stub::Get, *context, *request, *response, [&](Placement& placement) {
      if (response->has_pod()) fill_in(placement, *response->mutable_pod());
    });
  }

  const Sockets sockets_;
  std::atomic<bool> expects_placement_;
  std::unique_ptr<grpc::Server> server_;
};

// gRPC removes any socket that is in its way, and the kubelet needs its own to start pods with device networks.
Result<void> check_is_free(const PodResourcesServer::Sockets& sockets) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (fs::weakly_canonical(sockets.own, ignored) == fs::weakly_canonical(sockets.kubelet, ignored))
    return bad_input(printable(sockets.own) + " is the kubelet's own socket; name another in pod_resources.socket");
  const fs::file_status status = fs::symlink_status(sockets.own, ignored);
  if (fs::exists(status) && (!fs::is_socket(status) || connect_to(sockets.own, "nobody")))
    return bad_input(printable(sockets.own) + " is in use; name another file in pod_resources.socket");
  return {};
}

}  // namespace

Result<std::unique_ptr<PodResourcesServer>> PodResourcesServer::start(const Sockets& sockets, bool expects_placement) {
  TRY(check_is_free(sockets));
  TRY(make_folder(folder_of(sockets.own)));
  auto relay = std::make_unique<Relay>(sockets, expects_placement);
  TRY(relay->listen());
  return relay;
}

}  // namespace coreward
