#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/kubelet/kubelet_launch.h"
#include "policy/settings.h"

// How each distribution of Kubernetes starts its kubelet. A function returns nothing if its distribution is absent.
namespace coreward {

inline constexpr const char* kK0sContainerdConfig = "/etc/k0s/containerd.toml";

using MaybeLaunch = std::optional<KubeletLaunch>;

// `args_file` is the one that a running kubelite names, if any.
Result<MaybeLaunch> find_microk8s_launch(ConfigFiles& files, const std::optional<std::string>& args_file = {});
Result<MaybeLaunch> find_microshift_launch(ConfigFiles& files, bool is_running);
Result<MaybeLaunch> find_k0s_launch(ConfigFiles& files);

// The kubelet that `program`, "k3s" or "rke2", starts. Nothing if the node shows no sign of that program.
// `running_unit` is given while it runs: the service that it runs in, or empty if none.
Result<MaybeLaunch> find_rancher_launch(ConfigFiles& files, const std::string& program,
                                        const std::optional<std::string>& running_unit = {});

// k3s and RKE2 pass their kubelet no --config. At each start they copy the operator's file and folder into their own
// drop-in folder. The originals are read in place of their copies, which may be stale. Nothing is ever deleted there,
// so a copy still counts when its original is gone.
// https://github.com/k3s-io/k3s/blob/master/pkg/daemons/agent/agent.go
Result<std::vector<TextFile>> read_rancher_drop_ins(ConfigFiles& files, const std::string& rancher_folder,
                                                    const std::optional<TextFile>& config,
                                                    const std::string& config_dir,
                                                    const std::vector<TextFile>& drop_ins);

// Whether k3s or RKE2 generates this drop-in at each start, rather than copying it from a file of the operator's.
bool is_rancher_generated(const std::string& rancher_folder, const std::string& path);

inline constexpr const char* kWorkloadPinningFile = "/etc/kubernetes/openshift-workload-pinning";

// The management CPUs of an OpenShift node. Nothing without the file, or while its cpuset is empty.
Result<MaybeSetting<CpuSet>> read_openshift_pinning(ConfigFiles& files);

}  // namespace coreward
