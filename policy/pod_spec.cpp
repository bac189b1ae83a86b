#include "policy/pod_spec.h"

#include <algorithm>
#include <limits>

namespace coreward {

std::int64_t saturating_sum(std::int64_t a, std::int64_t b) {
  return std::min(a, std::numeric_limits<std::int64_t>::max() - b) + b;
}

std::int64_t PodSpec::request(std::int64_t ContainerSpec::*resource) const {
  std::int64_t running = 0;
  std::int64_t peak = 0;
  for (const ContainerSpec& container : containers) {
    const std::int64_t with_it = saturating_sum(running, container.*resource);
    peak = std::max(peak, with_it);
    if (container.kind != ContainerSpec::Kind::kInit) running = with_it;
  }
  if (pod_level && (*pod_level).*resource > 0) peak = (*pod_level).*resource;
  return saturating_sum(peak, overhead.*resource);
}

}  // namespace coreward
