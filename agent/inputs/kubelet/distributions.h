#pragma once

#include <optional>

#include "agent/inputs/kubelet/kubelet_launch.h"
#include "policy/settings.h"

// What is particular to a distribution of Kubernetes. Each function gives nothing if the node shows no sign of that
// distribution.
namespace coreward {

inline constexpr const char* kK0sContainerdConfig = "/etc/k0s/containerd.toml";

using MaybeLaunch = std::optional<KubeletLaunch>;

// `args_file` is the one that a running kubelite names, if any.
Result<MaybeLaunch> find_microk8s_launch(ConfigFiles& files, const std::optional<std::string>& args_file = {});
Result<MaybeLaunch> find_microshift_launch(ConfigFiles& files, bool is_running);
Result<MaybeLaunch> find_k0s_launch(ConfigFiles& files);

inline constexpr const char* kWorkloadPinningFile = "/etc/kubernetes/openshift-workload-pinning";

// The management CPUs of an OpenShift node. Nothing without the file, or while its cpuset is empty.
Result<MaybeSetting<CpuSet>> read_openshift_pinning(ConfigFiles& files);

}  // namespace coreward
