#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "agent/inputs/kubelet/kubelet_launch.h"
#include "topology/base/error.h"

namespace coreward {

// The kubelet that `program`, "k3s" or "rke2", starts. Nothing if the node shows no sign of that program.
// `running_unit` is given while it runs: the service that it runs in, or empty if none.
Result<std::optional<KubeletLaunch>> find_rancher_launch(ConfigFiles& files, const std::string& program,
                                                         const std::optional<std::string>& running_unit = {});

// k3s and RKE2 pass their kubelet no --config. At each start they copy the operator's file and folder into their own
// drop-in folder. The originals are read in place of their copies, which may be stale. Nothing is ever deleted there,
// so a copy still counts when its original is gone.
// https://github.com/k3s-io/k3s/blob/master/pkg/daemons/agent/agent.go
Result<std::vector<TextFile>> read_rancher_drop_ins(ConfigFiles& files, const std::string& rancher_folder,
                                                    const std::optional<TextFile>& config,
                                                    const std::string& config_dir,
                                                    const std::vector<TextFile>& drop_ins);

// Whether k3s or RKE2 writes this drop-in anew at each start, from no file.
bool is_rancher_generated(const std::string& rancher_folder, const std::string& path);

}  // namespace coreward
