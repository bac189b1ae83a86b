#include "policy/placement/pick_topology.h"

#include <map>
#include <tuple>

namespace coreward {
namespace {

std::vector<PickTopology::Row> rows_of(const Machine& machine, View view) {
  std::map<std::optional<int>, int> node_sizes;
  std::map<std::optional<int>, int> cache_sizes;
  for (const Cpu& cpu : machine.cpus) {
    ++node_sizes[cpu.node];
    ++cache_sizes[cpu.l3];
  }

  const bool as_kubelet = view == View::kKubelet;
  std::map<std::tuple<int, int, int>, int> firmware_cores;
  std::vector<PickTopology::Row> rows;
  for (const Cpu& cpu : machine.cpus) {
    const int socket = (as_kubelet ? cpu.raw_package_id : cpu.socket).value_or(0);
    const int node = machine.nodes.empty() ? socket : cpu.node.value_or(-1);
    int core = cpu.core.value_or(cpu.id);
    if (as_kubelet && cpu.raw_core_id) {
      core = firmware_cores.try_emplace({node, socket, *cpu.raw_core_id}, cpu.id).first->second;
    }
    // An L3 cache that covers a whole NUMA node is no uncore cache to the kubelet, which then uses the socket's id.
    const bool uncore = cpu.l3 && cache_sizes[cpu.l3] != node_sizes[cpu.node];
    const int cache = uncore ? cpu.raw_l3_id.value_or(as_kubelet ? socket : *cpu.l3) : socket;
    rows.push_back({cpu.id, {core, cache, node, socket}});
  }
  return rows;
}

}  // namespace

PickTopology::PickTopology(const Machine& machine, View view) : PickTopology(rows_of(machine, view), view) {}

PickTopology::PickTopology(const std::vector<Row>& rows, View view)
    : view_(view), cpu_count_(static_cast<int>(rows.size())) {
  for (const Row& row : rows) cpus_.insert(row.cpu);
  for (const Level level : {kCore, kCache, kNode, kSocket}) {
    std::map<int, CpuSet> members;
    for (const Row& row : rows) members[row.ids[level]].insert(row.cpu);
    unit_of_[level].resize(static_cast<std::size_t>(cpus_.highest()) + 1);
    for (const auto& [id, cpus] : members) {
      for (const int cpu : cpus) unit_of_[level][static_cast<std::size_t>(cpu)] = units_[level].size();
      units_[level].push_back({id, {cpus.begin(), cpus.end()}});
    }
  }
  for (const Unit& core : units_[kCore])
    has_even_cores_ = has_even_cores_ && core.cpus.size() == units_[kCore][0].cpus.size();
}

int PickTopology::whole_size(Level level, std::size_t unit) const {
  const bool averaged = view_ == View::kKubelet && (level == kCore || level == kSocket);
  return averaged ? average_size(level) : size(level, unit);
}

CpuSet PickTopology::whole_units(Level level, const CpuSet& some) const {
  CpuSet whole;
  for (const int cpu : some& cpus_) {
    if (whole.contains(cpu)) continue;
    for (const int sibling : units_[level][unit_of(level, cpu)].cpus) whole.insert(sibling);
  }
  return whole;
}

CpuSet PickTopology::nodes_of(const CpuSet& some) const {
  CpuSet nodes;
  for (const int cpu : some& cpus_) {
    const int node = units_[kNode][unit_of(kNode, cpu)].id;
    if (node >= 0 && node < kMaxCpus) nodes.insert(node);
  }
  return nodes;
}

CpuSet PickTopology::cpus_on(const CpuSet& nodes) const {
  CpuSet cpus;
  for (const Unit& node : units_[kNode]) {
    if (nodes.contains(node.id)) cpus |= CpuSet::of(node.cpus);
  }
  return cpus;
}

}  // namespace coreward
