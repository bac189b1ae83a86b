#pragma once

#include <map>
#include <string>
#include <utility>

#include "topology/base/root.h"
#include "topology/cpu_set.h"

namespace coreward {

inline constexpr const char* kDeviceCheckpointFile = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";

// By pod uid and container name.
using Grants = std::map<std::pair<std::string, std::string>, CpuSet>;

// The devices of one resource in the checkpoint of the kubelet's device manager:
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/devicemanager/checkpoint/checkpoint.go
Result<Grants> parse_grants(std::string_view text, std::string_view resource);

// Which isolated CPUs the kubelet has allocated to which container. It saves the checkpoint before it creates the
// container. We trust only that, because a pod's author could forge any variable or annotation set by a device plugin.
class DeviceGrants {
 public:
  DeviceGrants(Root root, std::string resource) : root_(std::move(root)), resource_(std::move(resource)) {}

  // After a failure, what was read last stays.
  Result<void> refresh();
  CpuSet of(const std::string& pod_uid, const std::string& container) const;

 private:
  Root root_;
  std::string resource_;
  std::string text_;
  Grants grants_;
};

}  // namespace coreward
