#pragma once

#include <vector>

#include "cgroupfs/survey.h"
#include "policy/plan/undo.h"

// What the cgroups themselves tell once the record is damaged.
namespace coreward {

// Each attribute that holds its planned value, and so is ours. Its earlier value counts as the kernel's default.
Record rebuild_record(const Root& root, const Hierarchy& hierarchy, const NodePlan& plan);

// Each other limit of the host that we could have set, and that confines something. Nothing tells whose it is.
std::vector<Difference> limits_of_unknown_origin(const Root& root, const Hierarchy& hierarchy, const NodePlan& plan,
                                                 const Record& rebuilt, const CpuSet& online);

// The same for the cpusets and quotas below a pods cgroup, when placement.json cannot tell either.
std::vector<Difference> containers_of_unknown_origin(const Root& root, const Hierarchy& hierarchy,
                                                     const std::string& pods);

}  // namespace coreward
