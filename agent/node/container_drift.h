#pragma once

#include <vector>

#include "agent/state/placement_file.h"
#include "cgroupfs/survey.h"

namespace coreward {

// Each running container whose cgroup gives it other CPUs than the service has assigned. It writes nothing.
std::vector<Difference> drifted_containers(const Root& root, const Hierarchy& hierarchy, const PlacementState& state);

}  // namespace coreward
