#pragma once

#include <vector>

#include "cgroupfs/survey.h"
#include "policy/plan/node_plan.h"
#include "topology/machine.h"

// When placement ends, every container that we placed may again use all that its pod may, within its quota.
// The kubelet's static policy has set these cpusets since, so under it only our state goes.
namespace coreward {

// What releasing would change once `plan` is enforced, by cgroup.
std::vector<Difference> containers_to_release(const Root& root, const Machine& machine, const Hierarchy& hierarchy,
                                              const Settings& settings, const NodePlan& plan, Warnings& warnings);

// Releases them on this machine, and drops the state.
std::vector<Difference> release_containers(const Machine& machine, const Hierarchy& hierarchy, const Settings& settings,
                                           Warnings& warnings);

}  // namespace coreward
