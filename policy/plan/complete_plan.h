#pragma once

#include "policy/plan/undo.h"

namespace coreward {

// Turns the values that the rules want into the whole list: it adds what is to be undone, and each cgroup's existence,
// controllers and tasks, and puts all in order. The plan's `controllers` must be set.
void complete_plan(Plan& plan, const UndoLog& log, const Readings& readings, const Machine& machine);

// The controllers that a cgroup must have for these values. `is_ours` is also true for one that we are about to create.
Controllers needed_controllers(const Plan& plan, const Cgroup& cgroup, bool is_ours);

}  // namespace coreward
