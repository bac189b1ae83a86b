#include "policy/placement/refusal.h"

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {

std::string Refusal::free_text() const {
  std::string text;
  for (const auto& [node, cpus] : free) {
    text += fmt::format("{}node {}: {}", text.empty() ? "" : ", ", node, cpus.size());
    if (!cpus.empty()) text += fmt::format(" ({})", cpus.str());
  }
  return text;
}

std::string Refusal::message() const {
  return detail + (free.empty() ? "" : "; free CPUs on " + free_text()) + (remedy.empty() ? "" : "; " + remedy);
}

std::string free_more_or_ask_less(int count, int room, const std::string& where) {
  return fmt::format("free {}{}{}", counted(static_cast<std::size_t>(count - room), "more CPU"), where,
                     room > 0 ? fmt::format(", or ask for at most {}", room) : "");
}

tl::unexpected<Refusal> too_few_cpus(std::string reason, int count, int room) {
  return admission_error(std::move(reason), fmt::format("it needs {} exclusive CPUs, and {} are free", count, room),
                         free_more_or_ask_less(count, room, ""));
}

Refusal with_free_cpus(Refusal refusal, const PickTopology& topology, const CpuSet& available) {
  for (const int node : topology.nodes_of(topology.cpus())) refusal.free[node] = available & topology.cpus_on({node});
  return refusal;
}

}  // namespace coreward
