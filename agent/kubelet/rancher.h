#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/formats/config_files.h"
#include "agent/kubelet/kubelet_launch.h"
#include "topology/base/error.h"

namespace coreward {

// The kubelet that `program`, "k3s" or "rke2", starts. Nothing if the node shows no sign of that program.
// `running_unit` is given while it runs: the service that it runs in, or empty if none.
Result<std::optional<KubeletLaunch>> find_rancher_launch(ConfigFiles& files, const std::string& program,
                                                         const std::optional<std::string>& running_unit = {});

// Both pass their kubelet no --config. They copy the operator's file and folder into a drop-in folder of their own at
// each start, so the originals are read here, in the places of the copies.
Result<std::vector<TextFile>> read_rancher_drop_ins(ConfigFiles& files, const std::string& rancher_folder,
                                                    const std::optional<TextFile>& config,
                                                    const std::vector<TextFile>& drop_ins);

// Whether k3s or RKE2 writes this drop-in itself.
bool is_rancher_generated(const std::string& rancher_folder, const std::string& path);

}  // namespace coreward
