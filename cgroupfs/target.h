#pragma once

#include <vector>

#include "cgroupfs/limit_table.h"
#include "cgroupfs/record.h"
#include "policy/plan/node_plan.h"
#include "topology/machine.h"

namespace coreward {

// One file's wanted content, in the kernel's units.
struct Goal {
  const AttributeFile* file = nullptr;
  AttributeValue value;
  bool pending = false;
  bool restoring = false;  // the plan no longer wants this limit, so the value is the earlier one
  bool kubelet_writes = false;
  std::optional<AttributeValue> next{};  // after the kubelet's next start

  std::string text() const { return file->format(value); }
};

// A cgroup as the enforcer is to leave it.
struct Target {
  Role role = Role::kPinned;
  CgroupName name;
  bool planned = true;  // else it is only being given back, and is never created
  bool kubelet_needs = false;
  bool ours = false;  // we created it
  std::vector<Goal> goals;

  const Goal* find(Attribute limit) const;
  // Whether processes belong on its CPUs now.
  bool pins_host() const;
};

// The plan's cgroups in its order, then those that only the record knows.
std::vector<Target> targets_of(const NodePlan& plan, const Record& record, const Machine& machine,
                               CgroupVersion version);

// The plan that wants nothing, and so gives back all but what the kubelet also writes. `current` may be empty.
NodePlan plan_to_revert(const NodePlan& current, const Record& record);

}  // namespace coreward
