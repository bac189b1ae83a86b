#pragma once

#include <memory>
#include <string>

#include "topology/base/error.h"
#include "topology/machine.h"

namespace coreward {

// The kubelet uses this folder whatever its --root-dir is.
inline constexpr const char* kKubeletSocket = "/var/lib/kubelet/device-plugins/kubelet.sock";
inline constexpr const char* kPluginSocket = "/var/lib/kubelet/device-plugins/coreward-isolcpus.sock";

// The device plugin, registered with one run of the kubelet. It answers on gRPC's threads until it is destroyed.
class DeviceServer {
 public:
  // Listens, and then registers.
  static Result<std::unique_ptr<DeviceServer>> start(const Machine& machine, const std::string& resource);

  virtual ~DeviceServer() = default;
  // The kubelet gets a new list if the devices have changed.
  virtual void update(const Machine& machine) = 0;
  // Whether the kubelet asked for the list, and has since hung up.
  virtual bool is_abandoned() const = 0;
};

}  // namespace coreward
