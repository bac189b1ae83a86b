#include "policy/placement/isolated.h"

#include <algorithm>
#include <utility>

#include "policy/placement/picker.h"

namespace coreward {
namespace {

CpuSet siblings_of(const PickTopology& topology, const CpuSet& cpus) { return topology.whole_cores(cpus) - cpus; }

CpuSet fill_up(const PickTopology& topology, const CpuSet& available, CpuSet picked, int count) {
  for (const int sibling : siblings_of(topology, picked) & available) {
    if (picked.size() < count) picked.insert(sibling);
  }
  return picked | *pick_cpus(topology, available - picked, count - picked.size());
}

}  // namespace

std::vector<IsolatedDevice> isolated_devices(const Machine& machine) {
  std::vector<IsolatedDevice> devices;
  for (const int cpu : machine.isolated_online_or_not() & machine.present) {
    const auto online = std::ranges::lower_bound(machine.cpus, cpu, {}, &Cpu::id);
    const bool healthy = machine.online.contains(cpu);
    devices.push_back({.cpu = cpu, .healthy = healthy, .node = healthy ? online->node : std::nullopt});
  }
  return devices;
}

std::optional<CpuSet> pick_isolated(const PickTopology& topology, const CpuSet& available, const CpuSet& required,
                                    int count) {
  const CpuSet usable = (available | required) & topology.cpus();
  if (!usable.includes(required) || count < required.size() || count > usable.size()) return std::nullopt;

  std::optional<CpuSet> best;
  std::pair<int, int> best_cost;
  for (const PickTopology::Unit& node : topology.units(kNode)) {
    const CpuSet local = usable & CpuSet::of(node.cpus);
    if (local.size() < count || !local.includes(required)) continue;
    CpuSet picked = fill_up(topology, local, required, count);
    // On a tie the node with the fewest free CPUs wins, which keeps the emptier nodes for larger requests.
    const std::pair cost(siblings_of(topology, picked).size(), local.size());
    if (best && cost >= best_cost) continue;
    best = std::move(picked);
    best_cost = cost;
  }
  return best ? best : fill_up(topology, usable, required, count);
}

}  // namespace coreward
