#pragma once

#include "agent/formats/config_files.h"
#include "policy/settings.h"

namespace coreward {

inline constexpr const char* kWorkloadPinningFile = "/etc/kubernetes/openshift-workload-pinning";

// The management CPUs of an OpenShift node. Nothing without the file, or while its cpuset is empty.
Result<MaybeSetting<CpuSet>> read_openshift_pinning(ConfigFiles& files);

}  // namespace coreward
