#pragma once

#include <vector>

#include "cgroupfs/hierarchy.h"
#include "cgroupfs/record.h"
#include "cgroupfs/survey.h"
#include "policy/node_plan.h"

namespace coreward {

struct EnforceOptions {
  bool force = false;  // lower a limit even below what is in use
};

struct Enforced {
  std::vector<Item> items;  // all that was not in place, and what became of it
  Warnings warnings;
};

// Makes this machine's cgroups match the plan, and gives back what the record holds and the plan no longer wants.
// A failure on one file does not stop the others. The caller holds the lock.
Enforced enforce(const NodePlan& plan, Record record, const Machine& machine, const Hierarchy& hierarchy,
                 const EnforceOptions& options);

}  // namespace coreward
