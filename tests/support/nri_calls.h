#pragma once

#include <string>

#include <nri.pb.h>

#include "agent/nri/wire.h"

// What a runtime sends.
namespace coreward {

inline std::string runtime_call(const std::string& method, const std::string& payload) {
  nri::Request request;
  request.set_method(method);
  request.set_payload(payload);
  return encode({WireMessage::kRuntimeCalls, 1, WireMessage::kRequest, request.SerializeAsString()});
}

// The only container of a Guaranteed pod of that name.
inline nri::Event exclusive_container(const std::string& name, std::uint64_t shares = 4096) {
  nri::Event event;
  event.mutable_pod()->set_id(name);
  event.mutable_pod()->set_uid(name);
  event.mutable_pod()->mutable_host()->set_cgroup_parent("kubepods-pod" + name + ".slice");
  event.mutable_container()->set_id(name);
  event.mutable_container()->set_pod_id(name);
  event.mutable_container()->mutable_host()->mutable_resources()->mutable_cpu()->mutable_shares()->set_value(shares);
  return event;
}

}  // namespace coreward
