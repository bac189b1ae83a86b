#pragma once

#include "cgroupfs/hierarchy.h"
#include "policy/plan/undo.h"

namespace coreward {

struct UsableRecord {
  Record record;
  bool was_damaged = false;
  bool containers_are_unknown = false;  // placement ends, and no file tells what it has changed
};

// A damaged record is rebuilt from the plan and placement.json, with a warning. So is one that is a later release's or
// cannot be read, but that one may not be saved. One of version 1 takes over what that version kept in placement.json.
UsableRecord usable_record(const Root& root, const Hierarchy& hierarchy, const NodePlan& plan, Diagnostics& warnings);

}  // namespace coreward
