#pragma once

#include <set>
#include <vector>

#include "topology/process.h"

namespace coreward {

struct KernelThread {
  Process process;
  CpuSet allowed;
};

// The kernel threads whose affinity can be set, by id. It leaves out those that follow an interrupt, and those that
// work for a pod inside its cgroup, as vhost's do.
//
// A thread that is left out stays so for life. `bound` remembers those, so that the next call need not read them again.
Result<std::vector<KernelThread>> read_movable_kernel_threads(const Root& root, std::set<int>& bound);

// Whether one may have started that is neither among `bound`, which it adds to, nor among `movable`.
bool has_new_kernel_thread(const Root& root, std::set<int>& bound, const std::set<int>& movable);

}  // namespace coreward
