#pragma once

#include <vector>

#include "cgroupfs/survey.h"
#include "topology/machine.h"

namespace coreward {

// For when placement ends: lets every container that we placed use all that its pod may, within its quota again,
// and drops the state.
// Without `widen`, only the state goes: the kubelet's static policy has set these cpusets since.
std::vector<Item> release_containers(const Machine& machine, const Hierarchy& hierarchy, bool widen);

}  // namespace coreward
