#pragma once

#include <optional>

#include "policy/placement/pick_topology.h"
#include "policy/settings.h"

namespace coreward {

// The `count` CPUs of `free` that the kubelet's static policy would choose; nothing if there are too few. See
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/cpumanager/cpu_assignment.go.
std::optional<CpuSet> pick_cpus(const PickTopology& topology, const CpuSet& free, int count,
                                const CpuOptions& options = {});

}  // namespace coreward
