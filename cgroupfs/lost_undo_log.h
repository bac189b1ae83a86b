#pragma once

#include "cgroupfs/hierarchy.h"
#include "policy/plan/diff.h"
#include "policy/plan/undo.h"

// What the cgroups themselves tell once the undo log is damaged.
namespace coreward {

// Each of the host's files that holds its planned value, and so is ours. Its earlier value counts as the kernel's
// default.
UndoLog rebuild_undo_log(const Root& root, const Hierarchy& hierarchy, const Plan& plan);

// Each other limit of the host that we could have set, and that confines something. Nothing tells whose it is.
Changes limits_of_unknown_origin(const Root& root, const Hierarchy& hierarchy, const Plan& plan, const UndoLog& rebuilt,
                                 const CpuSet& online);

// The same for the cpusets and quotas below a pods cgroup, when placement.json cannot tell either.
Changes containers_of_unknown_origin(const Root& root, const Hierarchy& hierarchy, const std::string& pods);

}  // namespace coreward
