#pragma once

#include "topology/base/error.h"
#include "topology/base/root.h"
#include "topology/machine.h"

namespace coreward {

// While this file exists, isolated CPUs are ordinary ones. The name is StarlingX's.
inline constexpr const char* kIgnoreIsolcpusFile = "/etc/kubernetes/ignore_isolcpus";

// Reads sysfs and procfs. A missing file leaves its value unknown, and a malformed CPU list is an error.
Result<Machine> read_machine(const Root& root);

// Whether read_machine would return `known` again. It skips the per-CPU files, which change only with the online CPUs.
bool is_unchanged(const Root& root, const Machine& known);

// Reads the huge page pools of one of the machine's NUMA nodes.
Result<std::vector<HugePagePool>> read_huge_pages_of(const Root& root, const Machine& machine, const NumaNode& node);

}  // namespace coreward
