#pragma once

#include <memory>
#include <string>

#include <grpcpp/grpcpp.h>

namespace coreward {

inline std::string address_of(const std::string& socket) { return "unix:" + socket; }

// Opens a new connection each time, because a shared one would still back off after the kubelet has restarted.
inline std::shared_ptr<grpc::Channel> channel_to(const std::string& socket) {
  // As much as the kubelet's own clients accept.
  constexpr int kLargestAnswer = 16 << 20;
  grpc::ChannelArguments arguments;
  // The default authority is the socket's path, which is no host name.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetMaxReceiveMessageSize(kLargestAnswer);
  return grpc::CreateCustomChannel(address_of(socket), grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace coreward
