#pragma once

#include <optional>

#include "agent/node/config.h"
#include "agent/state/baseline_file.h"
#include "cgroupfs/hierarchy.h"
#include "cgroupfs/lost_record.h"
#include "cgroupfs/survey.h"
#include "policy/plan/node_plan.h"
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
};

// With neither its machine nor its configuration yet.
Node bare_node(const Root& root);
Result<Node> read_node(const Root& root, const ConfigOverrides& overrides);

struct Decision {
  Setting<CgroupDriver> driver;
  // What the files say. It differs from `in_force` only while `pending`.
  NodePlan next;
  NodePlan in_force;
  Settings settings;     // those of `in_force`
  bool pending = false;  // the kubelet's files have changed since it started
  KubeletBaseline kubelet_baseline;
  bool kubelet_baseline_changed = false;
  Warnings warnings;  // beside the plans' own

  Warnings all_warnings(const NodePlan& plan) const;
};

// Plans, given the kubelet that runs now and what the last apply left.
Result<Decision> decide(const Node& node, CgroupVersion version);

// An unusable record is rebuilt from the plan, with a warning: stale state must never stop enforcement.
RebuiltRecord record_or_rebuilt(const Node& node, const NodePlan& plan, Warnings& warnings);

// Wanted beside actual, for every file of the plan in force and all that is still to be given back.
Result<std::vector<Difference>> compare(const Node& node, const Decision& decision, bool force, Warnings& warnings);

}  // namespace coreward
