#pragma once

#include <optional>

#include "agent/inputs/node/read_inputs.h"
#include "policy/plan/diff.h"
#include "policy/plan/placement.h"
#include "policy/plan/unknown.h"

namespace coreward {

// How a node stands to its plan. `status` shows it, and `setup` waits for it.
struct NodeStatus {
  Decision decision;
  Changes items{};
  Diagnostics warnings{};
  std::optional<Placement> placement{};  // where the plan places containers
  bool lacks_placement = false;          // the settings ask for it, and the service places nothing

  bool is_in_sync() const { return in_sync(items) && !tells_of_unknown(warnings) && !lacks_placement; }
};

Result<NodeStatus> read_status(const Node& node);

}  // namespace coreward
