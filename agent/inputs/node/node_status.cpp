#include "agent/inputs/node/node_status.h"

#include <algorithm>
#include <iterator>

#include "agent/state/placement_file.h"
#include "cgroupfs/observe.h"

namespace coreward {

Result<NodeStatus> read_status(const Node& node) {
  Diagnostics of_placement;
  Placement placement = placement_status(node.root, of_placement);
  Parts parts{Part::kHost, Part::kQuiet};
  // An inactive service's assignments may be out of date, and the report says that it is inactive.
  if (placement.inactive.empty()) parts.insert(Part::kContainers);
  NodeStatus status{TRY(decide(node, parts))};
  const Plan& plan = status.decision.in_force;
  status.warnings = status.decision.all_warnings(plan);
  status.lacks_placement =
      node.own().pods.places() && !node.only_observes() && !(plan.places_containers && placement.inactive.empty());
  if (plan.places_containers) {
    status.placement = std::move(placement);
    std::ranges::move(of_placement, std::back_inserter(status.warnings));
  }
  status.items = TRY(survey(node.root, node.hierarchy, plan, /*force=*/false));
  return status;
}

}  // namespace coreward
