#pragma once

#include <string>

#include "agent/inputs/kubelet/unit_drop_ins.h"
#include "agent/inputs/node/node.h"

namespace coreward {

// Where a distribution's kubelet takes our drop-in.
struct DropInPlace {
  std::string path{};       // empty if no kubelet is installed
  bool needs_flag = false;  // the kubelet reads that folder only once its unit gives it --config-dir
  std::string unit = kKubeletUnit;
};

// It knows kubeadm, EKS's AL2023, k3s and RKE2. Anything else may write its files anew, or keep them in memory.
Result<DropInPlace> find_drop_in_place(const Node& node, bool kubelet_has_run);

}  // namespace coreward
