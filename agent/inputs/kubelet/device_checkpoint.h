#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "topology/base/root.h"
#include "topology/cpu_set.h"

// The checkpoint of the kubelet's device manager. The kubelet saves it before it creates a container. We trust only
// that, because a pod's author could forge any variable or annotation set by a device plugin. See
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/devicemanager/checkpoint/checkpoint.go.
namespace coreward {

// The kubelet uses this folder whatever its --root-dir is.
inline constexpr const char* kDevicePluginFolder = "/var/lib/kubelet/device-plugins";
inline constexpr const char* kDeviceCheckpointFile = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";

// The devices of one resource that one container was given.
struct DeviceGrant {
  std::string container;
  std::string resource;
  std::vector<std::string> ids{};
  CpuSet nodes{};  // empty if their plugin names none
};

struct DeviceCheckpoint {
  // By pod uid. Pods that have ended stay in the file for a while, so these cannot be counted.
  std::map<std::string, std::vector<DeviceGrant>> pods;
  std::map<std::string, std::int64_t> registered;  // how many devices each resource has

  // Returns the devices of one container, or of the whole pod if no container is named.
  std::vector<DeviceGrant> grants_of(const std::string& uid, const std::optional<std::string>& container) const;
};

Result<DeviceCheckpoint> parse_device_checkpoint(std::string_view text);
// Empty if there is no file.
Result<DeviceCheckpoint> read_device_checkpoint(const Root& root);
// Removes the plugins' answers, which hold containers' variables, for a snapshot. Empty if the text is no checkpoint.
std::string redact_device_checkpoint(std::string_view text);

// For a reader that asks at every container's creation: it parses the file only when that has changed.
class CachedDeviceCheckpoint {
 public:
  explicit CachedDeviceCheckpoint(Root root) : root_(std::move(root)) {}

  // After a failure, get() still returns the last checkpoint that could be read.
  Result<void> refresh();
  const DeviceCheckpoint& get() const { return checkpoint_; }

 private:
  Root root_;
  std::string text_;
  DeviceCheckpoint checkpoint_;
};

}  // namespace coreward
