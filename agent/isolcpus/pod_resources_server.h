#pragma once

#include <memory>
#include <string>

#include "topology/base/error.h"

namespace coreward {

// Serves the kubelet's PodResources API on a second socket: the kubelet's own answers, with the CPU ids of placement
// filled in. It answers on gRPC's threads until it is destroyed.
class PodResourcesServer {
 public:
  struct Sockets {
    std::string own;
    std::string kubelet;

    bool operator==(const Sockets&) const = default;
  };

  static Result<std::unique_ptr<PodResourcesServer>> start(const Sockets& sockets, bool expects_placement);
  virtual ~PodResourcesServer() = default;

  // Where containers are to be placed, no answer is given until the service has saved what it placed.
  virtual void expect_placement(bool expected) = 0;
};

}  // namespace coreward
