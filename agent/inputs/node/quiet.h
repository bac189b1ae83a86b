#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/inputs/node/node.h"
#include "policy/node/inputs.h"

namespace coreward {

// Of the host's network namespace, such as "eth0/queues/rx-0".
Result<std::vector<std::string>> read_receive_queues(const Root& root);

// `inputs` has all but this, and `pods` are the cgroups of those that may have partitions. `tuning` takes the place of
// tuning.json. Nothing if there is nothing to set or to restore.
std::optional<QuietInputs> read_quiet_inputs(const Node& node, const Inputs& inputs, const std::set<std::string>& pods,
                                             const std::optional<Tuning>& tuning, std::set<int>& bound_threads);

}  // namespace coreward
