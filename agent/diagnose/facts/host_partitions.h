#pragma once

#include <map>
#include <string>

#include "agent/diagnose/facts/facts.h"

namespace coreward {

// The CPUs of each cpuset partition outside the pods cgroup, by path. It costs a read for each of the host's cgroups,
// so it is no part of `Facts`.
Result<std::map<std::string, CpuSet>> read_host_partitions(const Facts& facts);

}  // namespace coreward
