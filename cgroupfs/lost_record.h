#pragma once

#include <vector>

#include "cgroupfs/record.h"
#include "cgroupfs/survey.h"

namespace coreward {

// What the cgroups themselves tell once the record is damaged.
struct RebuiltRecord {
  // Each limit that holds its planned value, and so is ours. Its earlier value counts as the kernel's default.
  Record record;
  // Each other limit that we could have set, and that confines something. Nothing tells whose it is.
  std::vector<Difference> doubtful;
  bool was_damaged = true;
};

// `plan` may be empty, as when the configuration is broken too.
RebuiltRecord rebuild_record(const Root& root, const NodePlan& plan, const Machine& machine,
                             const Hierarchy& hierarchy);

}  // namespace coreward
