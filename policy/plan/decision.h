#pragma once

#include "policy/plan/evidence.h"
#include "policy/plan/moves.h"

namespace coreward {

struct Decision {
  Setting<CgroupDriver> driver;
  // What the files say. It differs from `in_force` only while `pending` or `checkpoint_overrules`, or while CPUs are
  // `withheld`.
  NodePlan next;
  NodePlan in_force;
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

  Diagnostics all_warnings(const NodePlan& plan) const;
};

// Plans, given the kubelet that runs now and what the last apply left.
Result<Decision> decide(const Machine& machine, const Settings& settings, const NodeEvidence& node,
                        CgroupVersion version);

}  // namespace coreward
