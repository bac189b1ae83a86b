#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/node/read_inputs.h"

// Configuration for the kubelet, systemd, the kernel and OpenShift. It is reproducible, so it can be kept in git.
namespace coreward {

struct RenderedFile {
  std::string path;  // relative
  std::string content;
};

struct Rendering {
  std::vector<RenderedFile> files;
  std::string text;  // all of them, as one stream
  Diagnostics warnings;
  Diagnostics blockers{};  // the harm that putting these files into use would do
};

// The drop-in that makes a stock kubelet agree with our plan. It refuses if the kubelet would not start with
// that drop-in, or would leave pods no CPU.
Result<Rendering> render_kubelet(const Node& node, const Decision& decision);

// The MachineConfigs for a cluster, from its `Infrastructure` object as YAML or JSON.
Result<Rendering> render_openshift(std::string_view infrastructure, const std::string& name,
                                   const std::optional<CpuSet>& reserved);

// The kube-reserved slice, and the drop-ins that move the kubelet and the runtime into it.
Result<Rendering> render_systemd(const Node& node, const Decision& decision);

// The boot arguments that isolate these CPUs.
Result<Rendering> render_kernel_arguments(Machine machine, const Settings& settings, const CpuSet& isolated,
                                          bool keeps_load_balancing);

}  // namespace coreward
