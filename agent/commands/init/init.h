#pragma once

#include <optional>
#include <string>

#include "agent/inputs/node/read_inputs.h"
#include "policy/advice/proposal.h"

namespace coreward {

struct InitialConfig {
  std::string toml;      // as `init` prints it
  std::string settings;  // the same without the advice on what to do with it
  std::optional<BootCpus> boot_cpus;
  Diagnostics warnings;
};

// Proposes a TOML for this node, with a reason for each value. `from` is TuneD's variables or a PerformanceProfile.
Result<InitialConfig> initial_config(const Node& node, bool for_low_latency, const std::optional<TextFile>& from);

}  // namespace coreward
