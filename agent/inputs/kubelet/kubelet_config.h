#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "agent/inputs/kubelet/kubelet_launch.h"
#include "policy/kubelet/start.h"
#include "policy/settings.h"
#include "topology/base/error.h"

namespace coreward {

inline constexpr const char* kDropInName = "50-coreward.conf";

struct KubeletConfig {
  std::optional<KubeletSettings> settings;
  std::string runtime_endpoint;  // empty if it is not set
  std::vector<std::string> files;
  MaybeSetting<std::string> named_root_dir;  // from a named file of flags
  std::vector<KubeletFlag> flags;
  std::string editable_file;  // our drop-in if there is a --config-dir, else the kubelet's file; empty if generated
  std::optional<int> max_pods;
  std::optional<int> pods_per_core;
  std::optional<KubeletStart> start;
};

// Reads the files that `launch` names and lays its flags over them. `named` stands for its --config, and may have any
// of the forms in named_file.h.
Result<KubeletConfig> load_kubelet_config(ConfigFiles& files, const KubeletLaunch& launch,
                                          const std::optional<TextFile>& named, Diagnostics& warnings);

}  // namespace coreward
