#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/config/config_files.h"
#include "agent/config/kubelet_fields.h"
#include "topology/error.h"

namespace coreward {

// How this node starts its kubelet.
struct KubeletLaunch {
  KubeletFlags flags;
  // False where there is no kubelet, or it still waits for a file, as before `kubeadm join`.
  bool is_configured = false;
  // Where k3s or RKE2 writes the files of its kubelet and containerd at each start.
  std::optional<std::string> rancher_folder;
  std::vector<std::string> files;
  std::vector<std::string> warnings;
};

// By the kubelet's unit, or else by the files that distributions are known to keep.
Result<KubeletLaunch> find_kubelet_launch(ConfigFiles& files);

}  // namespace coreward
