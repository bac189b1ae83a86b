#include "policy/simulation/pod_spec.h"

#include <algorithm>
#include <limits>

namespace coreward {

std::int64_t saturating_sum(std::int64_t a, std::int64_t b) {
  return std::min(a, std::numeric_limits<std::int64_t>::max() - b) + b;
}

std::int64_t PodSpec::request(const std::function<std::int64_t(const ContainerSpec&)>& amount_of) const {
  std::int64_t running = 0;
  std::int64_t peak = 0;
  for (const ContainerSpec& container : containers) {
    const std::int64_t with_it = saturating_sum(running, amount_of(container));
    peak = std::max(peak, with_it);
    if (container.kind != ContainerSpec::Kind::kInit) running = with_it;
  }
  if (pod_level && amount_of(*pod_level) > 0) peak = amount_of(*pod_level);
  return saturating_sum(peak, amount_of(overhead));
}

std::map<std::string, std::int64_t> PodSpec::other_requests() const {
  std::map<std::string, std::int64_t> requests = overhead.others;
  if (pod_level) requests.insert(pod_level->others.begin(), pod_level->others.end());
  for (const ContainerSpec& container : containers) requests.insert(container.others.begin(), container.others.end());
  for (auto& entry : requests) {
    entry.second = request([&entry](const ContainerSpec& container) {
      const auto found = container.others.find(entry.first);
      return found == container.others.end() ? 0 : found->second;
    });
  }
  return requests;
}

}  // namespace coreward
