#pragma once

#include <optional>
#include <set>

#include "agent/inputs/node/node.h"
#include "policy/quiet/quiet_plan.h"

// The one path's steps for quiet CPUs, whose plan changes with every pinned pod.
namespace coreward {

// What the service knows sooner, or has at less cost, than the node's files tell it.
struct QuietHints {
  std::optional<Result<CpuOwners>> owners{};
  std::optional<Tuning> tuning{};
  std::set<int> bound_threads{};
};

// Of the host's network namespace, such as "eth0/queues/rx-0".
Result<std::vector<std::string>> read_receive_queues(const Root& root);

Result<CpuOwners> owners_in(const PlacementState& state);
// From the ledger under placement, and from cpu_manager_state under the static policy.
Result<CpuOwners> read_cpu_owners(const Node& node, const NodePlan& host);

// The result holds references to `node` and `hints`. It lacks the owners and the tuning.
QuietEvidence quiet_evidence_of(const Node& node, QuietHints& hints);

// Nothing where quiet CPUs are off and there is nothing of them to restore, or where our TOML was never usable.
std::optional<QuietPlan> plan_quiet(const Node& node, const NodePlan& host, const Record& record, QuietHints& hints);
// For a command that only reads.
std::optional<QuietPlan> plan_quiet(const Node& node, const NodePlan& host);

// Of what is being restored, it lists only what differs.
std::vector<Difference> compare(const QuietPlan& plan, const Machine& machine);

}  // namespace coreward
