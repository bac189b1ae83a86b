#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cgroupfs/kernel.h"
#include "cgroupfs/survey.h"
#include "policy/plan/undo.h"

namespace coreward {

// A Difference's cgroup and file.
using DifferenceKey = std::pair<std::string, std::string>;
// What is to be left as it is for now, and why.
using Postponed = std::map<DifferenceKey, std::string>;

struct EnforceOptions {
  bool force = false;       // lower a limit even below what is in use
  bool ask_systemd = true;  // check the values that it would write at a reload, beside those in the files
  Postponed postponed{};
  CpuSet returned{};  // CPUs that have just come back online
  // Asked before each cgroup is written. The pass ends once a reply to the runtime has overtaken its plan.
  std::function<bool()> is_outdated = [] { return false; };
};

struct Enforced {
  std::vector<Difference> items;  // all that was not in place, and what became of it
  Diagnostics warnings;
  bool record_has_tunables = false;
};

// Makes the cgroups and tunables match the plan, and restores what the record holds and the plan no longer wants. A
// failure on one file does not stop the others. The caller holds the lock.
Enforced enforce(Kernel& kernel, const NodePlan& plan, Record record, const Machine& machine,
                 const EnforceOptions& options);

}  // namespace coreward
