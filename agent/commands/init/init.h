#pragma once

#include <optional>
#include <string>

#include "agent/inputs/node/node.h"

namespace coreward {

struct InitialConfig {
  std::string toml;
  Diagnostics warnings;
};

// A TOML for this node, with the reason for each value. `from` is TuneD's variables or a PerformanceProfile, as bytes.
Result<InitialConfig> initial_config(const Node& node, bool for_low_latency, const std::optional<TextFile>& from);

}  // namespace coreward
