#pragma once

#include "agent/kubelet/kubelet_fields.h"
#include "policy/settings.h"
#include "topology/base/error.h"

namespace coreward {

// Parses the merged fields, and refuses what would stop a kubelet on any machine:
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/apis/config/validation/validation.go
Result<KubeletSettings> interpret_kubelet_fields(const KubeletFields& fields, Warnings& warnings);

}  // namespace coreward
