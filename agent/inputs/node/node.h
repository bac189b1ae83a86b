#pragma once

#include "agent/inputs/node/config.h"
#include "agent/inputs/node/unit_affinities.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/survey.h"
#include "policy/plan/decision.h"
#include "topology/machine.h"

// The path that every command takes: read, plan, observe, compare.
namespace coreward {

// The inputs that seldom change.
struct Node {
  Root root;
  Machine machine;
  Hierarchy hierarchy;
  Config config;
  // Our TOML is broken and was never good, so nothing says what the operator wants.
  bool essentials_only = false;
  // In the service: what it last saved, which no damage to that file can take from it.
  const std::optional<PlacementState>* own_placement = nullptr;
  // It takes hundreds of files, so it is read at its first use.
  mutable std::optional<Result<UnitAffinities>> unit_affinities{};
};

// With neither its machine nor its configuration yet.
Node node_without_settings(const Root& root);
Result<Node> read_node(const Root& root, const ConfigOverrides& overrides);

// A capture that does not say counts as systemd's.
bool systemd_is_init(const Root& root);
// The result holds references to `node`. The caller sets its `last`.
NodeEvidence evidence_of(const Node& node);

// For the mounted cgroup version, unless another is given.
Result<Decision> decide(const Node& node, std::optional<CgroupVersion> version = std::nullopt);
// What the service would do to the containers that run now. `settings` are those of the plan.
Result<Moves> moves_under(const Node& node, const NodePlan& plan, const Settings& settings);
NodePlan plan_containers(const Node& node, const Placement& placement);

// Wanted beside actual, for every file of the plan and all that is still to be restored.
Result<std::vector<Difference>> compare(const Node& node, const NodePlan& plan, bool force, Diagnostics& warnings);
// Each container, and each pod, that is not as the service has placed it.
Result<std::vector<Difference>> compare_containers(const Node& node, const PlacementState& state);

}  // namespace coreward
