#pragma once

#include "policy/node/in_force.h"

namespace coreward {

// All that the node should be, in the parts that were read, as the list `in_force.desired`. It plans for the mounted
// cgroup version, unless another is given.
Result<Decision> make_plan(const Inputs& inputs, std::optional<CgroupVersion> version = std::nullopt);

// The undo log that a plan goes by: the file's, with what the plugin's state adds where that does not suffice. In place
// of a file that is a later release's or cannot be read, it gives one that may not be saved.
UndoLog undo_log_for(const Inputs& inputs, const Plan& plan, Diagnostics& warnings);

// The plan that wants nothing, and so restores all but what the kubelet also writes. `current` may be empty.
Plan plan_to_revert(const Inputs& inputs, const Plan& current, const UndoLog& log);

}  // namespace coreward
