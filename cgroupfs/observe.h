#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cgroupfs/hierarchy.h"
#include "policy/plan/diff.h"

namespace coreward {

// Reads each of the subject's resources as it is now.
Result<void> observe(const Root& root, const Hierarchy& hierarchy, const Plan& plan, Subject& subject);

// Observes and compares, and writes nothing. `force` is that of `compare`.
Result<Changes> survey(const Root& root, const Hierarchy& hierarchy, const Plan& plan, bool force);

// Of a kind that keeps CPUs quiet. Nothing if its file, interrupt or process is gone. irqbalance's are empty for as
// long as it runs.
Result<std::optional<Value>> read_value(const Root& root, const Resource& resource);
// Of a cgroup's file.
Result<std::optional<Value>> read_value(const Root& root, const Hierarchy& hierarchy, const Resource& resource);

// What is in use of a limit, from the cgroup's folder. Nothing if it has no such file.
Result<std::optional<std::uint64_t>> read_use(const Root& root, const std::string& folder, const KindRow& limit);

// Whether the kubelet has built its tree here.
bool has_qos_children(const Root& root, const Hierarchy& hierarchy, const CgroupName& pods);

}  // namespace coreward
