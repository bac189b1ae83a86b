#pragma once

#include <string>
#include <vector>

#include "agent/inputs/node/read_usage.h"

// What `coreward usage` and `coreward init` measure.
namespace coreward {

struct PodUsage {
  std::string namespace_name;  // both are empty if no log folder names the pod
  std::string name;
  std::string label;  // printable
  Figures used;
};

// The present use, with the peaks if the service has kept any. On a live node it takes a second, to measure the CPU.
Result<NodeUsage> measure_usage(const Node& node, const Decision& decision);

// The pod that uses the most memory comes first.
Result<std::vector<PodUsage>> measure_pods(const Node& node);

}  // namespace coreward
