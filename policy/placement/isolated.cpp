#include "policy/placement/isolated.h"

#include <algorithm>
#include <utility>

#include "policy/placement/picker.h"

namespace coreward {
namespace {

CpuSet cpus_in(const PickTopology::Unit& unit) {
  CpuSet cpus;
  for (const int cpu : unit.cpus) cpus.insert(cpu);
  return cpus;
}

// The threads that share a core with these CPUs, and are not among them.
CpuSet siblings_of(const PickTopology& topology, const CpuSet& cpus) { return topology.whole_cores(cpus) - cpus; }

CpuSet complete(const PickTopology& topology, const CpuSet& available, CpuSet picked, int count) {
  for (const int sibling : siblings_of(topology, picked) & available) {
    if (picked.size() < count) picked.insert(sibling);
  }
  return picked | *pick_cpus(topology, available - picked, count - picked.size());
}

}  // namespace

std::vector<IsolatedDevice> isolated_devices(const Machine& machine) {
  std::vector<IsolatedDevice> devices;
  for (const int cpu : machine.isolated_online_or_not() & machine.present) {
    const auto online = std::lower_bound(machine.cpus.begin(), machine.cpus.end(), cpu,
                                         [](const Cpu& one, int id) { return one.id < id; });
    const bool healthy = machine.online.contains(cpu);
    devices.push_back({cpu, healthy, healthy ? online->node : std::nullopt});
  }
  return devices;
}

std::optional<CpuSet> pick_isolated(const PickTopology& topology, const CpuSet& available, const CpuSet& required,
                                    int count) {
  const CpuSet usable = (available | required) & topology.cpus();
  if (!usable.includes(required) || count < required.size() || count > usable.size()) return std::nullopt;

  std::optional<CpuSet> best;
  std::pair<int, int> least;
  for (const PickTopology::Unit& node : topology.units(kNode)) {
    const CpuSet local = usable & cpus_in(node);
    if (local.size() < count || !local.includes(required)) continue;
    CpuSet picked = complete(topology, local, required, count);
    // Of equals the fullest node, which keeps the larger ones for larger requests.
    const std::pair cost(siblings_of(topology, picked).size(), local.size());
    if (best && cost >= least) continue;
    best = std::move(picked);
    least = cost;
  }
  return best ? best : complete(topology, usable, required, count);
}

}  // namespace coreward
