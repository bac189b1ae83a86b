#pragma once

#include "policy/plan/evidence.h"

namespace coreward {

struct Decision {
  Setting<CgroupDriver> driver;
  // What the files say. It differs from `in_force` only while `pending`.
  NodePlan next;
  NodePlan in_force;
  Settings settings;     // those of `in_force`
  bool pending = false;  // the kubelet's files have changed since it started
  KubeletBaseline kubelet_baseline;
  bool kubelet_baseline_changed = false;
  Warnings warnings;  // beside the plans' own

  Warnings all_warnings(const NodePlan& plan) const;
};

// Plans, given the kubelet that runs now and what the last apply left.
Result<Decision> decide(const Machine& machine, const Settings& settings, const NodeEvidence& node,
                        CgroupVersion version);

}  // namespace coreward
