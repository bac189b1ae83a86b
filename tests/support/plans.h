#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cgroupfs/hierarchy.h"
#include "policy/plan/complete_plan.h"

namespace coreward {

// A plan that wants these values of these cgroups, and restores all else that `log` holds.
inline Plan plan_wanting(const std::vector<std::pair<Cgroup, std::vector<Desired>>>& cgroups,
                         const Hierarchy& hierarchy, const Machine& machine, const UndoLog& log = {}) {
  Plan plan;
  plan.version = hierarchy.version();
  plan.controllers = hierarchy.controllers();
  for (const auto& [cgroup, values] : cgroups) plan.add(cgroup, values);
  complete_plan(plan, log, {}, machine);
  return plan;
}

inline Desired want(Kind kind, Value value) { return {{kind}, std::move(value)}; }

}  // namespace coreward
