#include "policy/advice/sizing.h"

#include <algorithm>
#include <map>
#include <vector>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// With one CPU, a busy kubelet would keep sshd waiting. Pods need as many.
constexpr int kFewestOnEachSide = 2;
// OpenShift's figure for radio access networks.
constexpr int kFewestForLowLatency = 4;
constexpr int kLargeMachine = 32;

struct Core {
  CpuSet cpus;
  int socket = 0;
  int node = 0;
};

// Lists the cores that have no isolated thread. Those in nohz_full or `avoided` are meant for others, and come last.
std::vector<Core> cores_to_choose_from(const Machine& machine, const CpuSet& avoided) {
  std::map<int, Core> by_id;
  for (const Cpu& cpu : machine.cpus) {
    Core& core = by_id[cpu.core.value_or(cpu.id)];
    core.cpus.insert(cpu.id);
    core.socket = cpu.socket.value_or(0);
    core.node = cpu.node.value_or(kMaxCpus);
  }
  std::vector<Core> cores;
  for (const auto& [id, core] : by_id) {
    if (!core.cpus.intersects(machine.isolated())) cores.push_back(core);
  }
  std::ranges::stable_sort(cores, {}, [&](const Core& core) {
    return std::pair(core.cpus.intersects(machine.nohz_full | avoided), core.node);
  });
  return cores;
}

// Interleaves the cores by socket or node: the first core of each group, then the second of each, and so on. Also
// returns the number of CPUs in the first round, or 0 if there is only one group.
std::pair<std::vector<Core>, int> dealt_by(std::vector<Core> cores, int Core::*group) {
  std::map<int, int> seen;
  std::map<int, int> turns;
  int first_round = 0;
  for (const Core& core : cores) {
    turns[core.cpus.lowest()] = seen[core.*group]++;
    if (seen[core.*group] == 1) first_round += core.cpus.size();
  }
  std::ranges::stable_sort(cores, {}, [&](const Core& core) { return turns.at(core.cpus.lowest()); });
  return {std::move(cores), seen.size() > 1 ? first_round : 0};
}

std::uint64_t bytes_outside_huge_pages(const Machine& machine) {
  if (!machine.memory_bytes || !machine.huge_pages_are_known) return 0;
  return *machine.memory_bytes - std::min(*machine.memory_bytes, machine.huge_page_bytes());
}

}  // namespace

std::optional<Sized<CpuSet>> size_reserved_cpus(const Machine& machine, int max_pods, bool for_low_latency,
                                                int withheld, int measured, const CpuSet& avoided) {
  const int total = machine.online.size();
  const CpuSet usable = machine.online - machine.isolated();
  int wanted =
      std::max(kFewestOnEachSide * ((max_pods + kDefaultMaxPods - 1) / kDefaultMaxPods), total / kLargeMachine);
  if (for_low_latency && total >= 4 * kFewestForLowLatency) wanted = std::max(wanted, kFewestForLowLatency);
  wanted = std::max(std::min(wanted, total / 4), kFewestOnEachSide);
  std::string reason = fmt::format("It has {} and may run {} pods, so its daemons get at least {}, in whole cores.",
                                   counted(static_cast<std::size_t>(total), "CPU"), max_pods, wanted);
  if (const int affordable = std::min(measured, total / 2); affordable > wanted) {
    wanted = affordable;
    reason = fmt::format("For the peak of their use they get {}, in whole cores.", wanted);
  }
  if (withheld > wanted) {
    wanted = withheld;
    reason = fmt::format("The kubelet's reservations come to {} CPUs, so it gets those in whole cores.", withheld);
  }

  std::vector<Core> cores = cores_to_choose_from(machine, avoided);
  // Some machines have dozens of sockets of a core or two, and a core of each would be much of the machine.
  for (const auto& [group, name] : {std::pair(&Core::socket, "socket"), std::pair(&Core::node, "NUMA node")}) {
    auto [dealt, first_round] = dealt_by(cores, group);
    if (total < kLargeMachine || first_round == 0 || first_round > total / 8) continue;
    cores = std::move(dealt);
    wanted = std::max(wanted, first_round);
    reason += fmt::format(" Each {} gives one, for the interrupts of its own devices.", name);
    break;
  }
  CpuSet reserved;
  for (const Core& core : cores) {
    if (reserved.size() < wanted) reserved |= core.cpus;
  }
  if (!machine.isolated().empty() && (usable - reserved).size() < kFewestOnEachSide && !usable.empty())
    return Sized<CpuSet>{usable, "These are all the CPUs that isolcpus= leaves to the host."};
  if (reserved.size() < kFewestOnEachSide || (usable - reserved).size() < kFewestOnEachSide) return std::nullopt;
  return Sized<CpuSet>{reserved, reason};
}

CpuSet first_cores(const Machine& machine, const CpuSet& cpus, int count) {
  CpuSet cores;
  CpuSet threads;
  for (const int cpu : cpus) {
    const CpuSet more = cores | (machine.whole_cores(CpuSet{cpu}) & cpus);
    if (more.size() <= count) cores = more;
    if (threads.size() < count) threads.insert(cpu);
  }
  return cores.empty() ? threads : cores;
}

bool MemorySizes::scale_down_to(std::uint64_t most, std::string_view aim) {
  const std::uint64_t sum = system.value + kube.value;
  if (sum <= most) return false;
  for (Sized<std::uint64_t>* size : {&system, &kube}) {
    size->value = size->value * most / sum;
    size->reason += fmt::format(" It is scaled down, so that {}.", aim);
  }
  return true;
}

std::uint64_t most_reserved_memory(const Machine& machine) { return bytes_outside_huge_pages(machine) / 4 * 3; }

std::optional<MemorySizes> size_reserved_memory(const Machine& machine, int max_pods, std::uint64_t enough) {
  constexpr std::uint64_t kLeastMebibytes = 1024;
  const std::uint64_t total = bytes_outside_huge_pages(machine) >> 20;
  if (total < kLeastMebibytes) return std::nullopt;
  // The kubelet's share follows GKE's rule from 1.37.
  MemorySizes sizes{{512 + total / 100,
                     "For the kernel and the host's daemons: 512Mi, and a hundredth of the memory outside huge pages."},
                    {500 + 15 * static_cast<std::uint64_t>(max_pods),
                     fmt::format("For the kubelet and the runtime: 500Mi, and 15Mi for each of {} pods.", max_pods)}};
  sizes.scale_down_to(total / 4, "both reservations take a quarter of the memory");
  const std::uint64_t needed = std::min(enough, most_reserved_memory(machine)) >> 20;
  if (needed > sizes.system.value + sizes.kube.value)
    sizes.system = {needed - sizes.kube.value,
                    fmt::format("For what the host was measured to use, both reservations come to {}Mi.", needed)};
  return sizes;
}

}  // namespace coreward
