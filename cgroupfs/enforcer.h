#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cgroupfs/hierarchy.h"
#include "cgroupfs/record.h"
#include "cgroupfs/survey.h"
#include "policy/plan/node_plan.h"

namespace coreward {

// An Difference's cgroup and file.
using DifferenceKey = std::pair<std::string, std::string>;
// What is to be left as it is for now, and why.
using Postponed = std::map<DifferenceKey, std::string>;

struct EnforceOptions {
  bool force = false;       // lower a limit even below what is in use
  bool ask_systemd = true;  // check the values that it would write at a reload, beside those in the files
  Postponed postponed{};
  CpuSet returned{};  // CPUs that have just come back online
};

struct Enforced {
  std::vector<Difference> items;  // all that was not in place, and what became of it
  Warnings warnings;
};

// Makes this machine's cgroups match the plan, and gives back what the record holds and the plan no longer wants.
// A failure on one file does not stop the others. The caller holds the lock.
Enforced enforce(const NodePlan& plan, Record record, const Machine& machine, const Hierarchy& hierarchy,
                 const EnforceOptions& options);

}  // namespace coreward
