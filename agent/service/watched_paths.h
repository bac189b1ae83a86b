#pragma once

#include <set>
#include <string>

#include "agent/inputs/node/node.h"
#include "policy/node/inputs.h"

// The paths whose change could put a part of the node out of step with the plan.
namespace coreward {

std::set<std::string> cgroup_paths(const Node& node, const Plan& plan);
// The kubelet puts a pod's quota back when it resizes the pod, and NRI does not tell.
std::set<std::string> lifted_quota_paths(const Hierarchy& hierarchy, const Plan& plan);
std::set<std::string> partition_paths(const Hierarchy& hierarchy, const Inputs& inputs);
std::set<std::string> quiet_paths(const Node& node);

}  // namespace coreward
