#pragma once

#include "policy/node/inputs.h"
#include "policy/plan/moves.h"

namespace coreward {

struct Decision {
  Setting<CgroupDriver> driver;
  // What the files say. It differs from `in_force` only while `pending` or `checkpoint_overrules`, or while CPUs are
  // `withheld`.
  Plan next;
  Plan in_force;
  Settings settings;     // those of `in_force`
  bool pending = false;  // the kubelet's files have changed since it started
  // Its files name another CPU policy than its cpu_manager_state. No kubelet starts so, and the saved one is in force.
  bool checkpoint_overrules = false;
  // Under pods.keep_exclusive: the moves that are put off, and the CPUs that will leave their pool once those are over.
  Moves waits_for;
  CpuSet withheld;
  KubeletBaseline kubelet_baseline;
  bool kubelet_baseline_changed = false;
  Diagnostics warnings;  // beside the plans' own
  Result<CpuOwners> owners;
  UndoLog undo;  // the one that `in_force` goes by; empty if its file cannot be used

  Diagnostics all_warnings(const Plan& plan) const;
};

// The pools and the host's values, given the kubelet that runs now and what the last apply left.
Result<Decision> decide_on_host(const Inputs& node, CgroupVersion version);

}  // namespace coreward
