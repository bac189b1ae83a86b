#pragma once

#include <string>

#include "agent/node/node.h"

namespace coreward {

struct KubeletDropIn {
  std::string yaml;  // the same bytes for the same settings
  Warnings warnings;
};

// The drop-in that makes a stock kubelet agree with our TOML. It sets only what the TOML has a say in.
KubeletDropIn render_kubelet(const Node& node, const Decision& decision);

}  // namespace coreward
