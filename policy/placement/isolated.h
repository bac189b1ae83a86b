#pragma once

#include <optional>
#include <vector>

#include "policy/placement/pick_topology.h"
#include "topology/machine.h"

namespace coreward {

// An isolated CPU, as the kubelet's device manager knows it.
struct IsolatedDevice {
  int cpu = 0;
  bool healthy = false;
  std::optional<int> node;

  bool operator==(const IsolatedDevice&) const = default;
};

// One for each isolated CPU. An offline one stays in the list, unhealthy.
std::vector<IsolatedDevice> isolated_devices(const Machine& machine);

// Picks `count` CPUs that include `required`: from one NUMA node if any has enough, and sharing as few cores as
// possible with other containers. Returns nothing if there are too few.
std::optional<CpuSet> pick_isolated(const PickTopology& topology, const CpuSet& available, const CpuSet& required,
                                    int count);

}  // namespace coreward
