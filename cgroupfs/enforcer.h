#pragma once

#include <functional>
#include <map>
#include <string>

#include "cgroupfs/kernel.h"
#include "policy/plan/diff.h"
#include "policy/plan/undo.h"

namespace coreward {

// What is to be left as it is for now, and why.
using Postponed = std::map<Resource, std::string>;

struct EnforceOptions {
  bool force = false;        // lower a limit even below what is in use
  bool asks_systemd = true;  // check the values that it would write at a reload, beside those in the files
  Postponed postponed{};
  CpuSet returned{};  // CPUs that have just come back online
  // Asked before each container is written. They are skipped once a reply to the runtime has overtaken the plan.
  std::function<bool()> is_outdated = [] { return false; };
};

struct Enforced {
  Changes changes;  // all that was not in place, and what became of it
  Diagnostics warnings;
};

// Makes the node match the plan. A failure on one resource does not stop the others. The caller holds the lock.
Enforced enforce(Kernel& kernel, const Plan& plan, UndoLog log, const Machine& machine, const EnforceOptions& options);

}  // namespace coreward
