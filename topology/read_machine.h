#pragma once

#include "topology/base/error.h"
#include "topology/base/root.h"
#include "topology/machine.h"

namespace coreward {

// While this file exists, isolated CPUs are ordinary ones. The name is StarlingX's.
inline constexpr const char* kIgnoreIsolcpusFile = "/etc/kubernetes/ignore_isolcpus";

// Reads sysfs and procfs. What a kernel does not offer is left unknown; what it garbles is an error.
Result<Machine> read_machine(const Root& root);

// Whether reading again would give `known`. It is cheap on any machine, since siblings change only with the online
// CPUs.
bool is_unchanged(const Root& root, const Machine& known);

}  // namespace coreward
