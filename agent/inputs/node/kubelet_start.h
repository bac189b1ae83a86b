#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/node/node.h"
#include "policy/kubelet/start.h"

// Whether this node's kubelet would start. The service never asks, so none of this is read in a pass.
namespace coreward {

// Fills in `kubelet_host`, unless the kubelet's settings are unknown or a snapshot has it already.
void look_at_next_start(const Root& root, Config& config);

struct StartOutlook {
  std::vector<KubeletRefusal> added{};    // by the change
  std::vector<KubeletRefusal> staying{};  // the kubelet refuses these already
  std::optional<std::string> doubt{};
};

// What the kubelet would refuse with these in place of its settings. The node must have its `kubelet_host`.
StartOutlook outlook_after_change(const Node& node, const std::optional<KubeletStart>& start,
                                  const std::optional<KubeletSettings>& settings);

}  // namespace coreward
