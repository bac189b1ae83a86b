#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/diagnose/facts/tasks.h"
#include "agent/inputs/node/read_inputs.h"

// Finds the programs that depend on the kubelet's static policy, or on containers never being updated, and that
// placement therefore breaks.
namespace coreward {

inline constexpr const char* kKubeVirtFolder = "/run/kubevirt";
inline constexpr const char* kNvidiaConfigFile = "/etc/nvidia-container-runtime/config.toml";
inline constexpr const char* kNvidiaHookFile = "/usr/share/containers/oci/hooks.d/oci-nvidia-hook.json";
inline constexpr const char* kOvnPinningName = "/etc/openvswitch/enable_dynamic_cpu_affinity";

struct Dependent {
  std::string message;  // the sign, and what breaks
  std::string remedy;
  bool is_certain = true;  // false where the sign is no proof
};

// By the id of each program's finding; nothing where there is no sign of it.
using Dependents = std::map<std::string, Result<std::optional<Dependent>>, std::less<>>;

Dependents find_dependents(const Node& node, const Result<std::vector<Task>>& tasks);

// NVIDIA's config.toml with only what `find_dependents` goes by, for a snapshot.
std::string redact_nvidia_config(std::string_view text);

}  // namespace coreward
