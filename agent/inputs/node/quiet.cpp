#include "agent/inputs/node/quiet.h"

#include <algorithm>

#include <fmt/core.h>

#include "agent/inputs/node/neighbours.h"
#include "agent/inputs/node/partitions.h"
#include "agent/state/tuning_file.h"
#include "cgroupfs/container_files.h"
#include "cgroupfs/irqbalance.h"
#include "cgroupfs/observe.h"

namespace coreward {
namespace {

// Whichever policy turns out to be in force, no other CPU is exclusive.
CpuSet possibly_exclusive(const Inputs& inputs) {
  CpuSet cpus = inputs.migrating.value_or(CpuOwners()).exclusive;
  if (inputs.placement && *inputs.placement) {
    for (const auto& [uid, pod] : (*inputs.placement)->pods) cpus |= pod.held;
  }
  if (inputs.checkpoint && *inputs.checkpoint) cpus |= (*inputs.checkpoint)->owners.exclusive;
  return cpus;
}

// Each costs a read, and matters only to an interrupt that may have to move on a machine with several nodes.
void read_whereabouts(const Node& node, const CpuSet& avoided, std::vector<Interrupt>& interrupts) {
  for (Interrupt& interrupt : interrupts) {
    if (!interrupt.is_movable) continue;
    interrupt.node = read_node_of(node.root, interrupt);
    const auto near = std::ranges::find(node.machine.nodes, interrupt.node, &NumaNode::id);
    if (near != node.machine.nodes.end() && (near->cpus & avoided).intersects(interrupt.allowed))
      interrupt.effective = read_effective_affinity(node.root, interrupt).value_or(interrupt.allowed);
  }
}

// It may take seconds to answer, so it is asked only for bans that the undo log lacks and the rules need.
void read_irqbalance(const Node& node, const UndoLog& log, QuietInputs& quiet) {
  quiet.irqbalance = find_irqbalance(node.root, node.hierarchy);
  if (!quiet.irqbalance || !*quiet.irqbalance || !quiet.interrupts) return;
  Irqbalance& irqbalance = **quiet.irqbalance;
  const auto lacks = [&](Kind kind) { return log.find(irqbalance.resource(kind)) == nullptr; };
  const auto has_to_stay = [&](const Interrupt& one) { return one.is_movable && is_kept(node.own().quiet, one); };
  if (lacks(Kind::kIrqbalanceCpus) ||
      (lacks(Kind::kIrqbalanceInterrupts) && std::ranges::any_of(*quiet.interrupts, has_to_stay)))
    irqbalance.bans =
        call_irqbalance(irqbalance.resource(Kind::kIrqbalanceCpus).folder(), "setup").and_then(parse_irqbalance_setup);
}

Result<Cpufreq> read_cpufreq(const Root& root, int cpu) {
  const std::string folder = Resource::numbered(Kind::kGovernor, cpu).folder();
  const std::string governors = TRY(read_cgroup_file(root, folder + "/scaling_available_governors")).value_or("");
  const std::string related = TRY(read_cgroup_file(root, folder + "/related_cpus")).value_or("");
  return Cpufreq{governors, related};
}

// Returns the resources that the containers' requests concern.
std::vector<Resource> read_for_tuning(const Node& node, const CpuSet& cpus, QuietInputs& quiet) {
  std::vector<Resource> resources;
  for (const TunedContainer& container : quiet.tuning->containers) {
    for (const int cpu : container.request.c_states.empty() ? CpuSet() : cpus)
      resources.push_back(Resource::numbered(Kind::kResumeLatency, cpu));
    for (const int cpu : container.request.governor.empty() ? CpuSet() : cpus) {
      if (!quiet.cpufreq.contains(cpu)) quiet.cpufreq.emplace(cpu, read_cpufreq(node.root, cpu));
      resources.push_back(Resource::numbered(Kind::kGovernor, cpu));
    }
    if (container.cgroup.empty()) continue;
    if (const auto threads = count_threads(node.root, node.hierarchy, container.cgroup))
      quiet.threads[container.cgroup] = *threads;
    if (!container.request.load_balancing.empty() && !node.hierarchy.is_v1())
      resources.push_back({Kind::kExclusiveCpus, container.cgroup});
  }
  return resources;
}

void read_values(const Root& root, std::vector<Resource> resources, const UndoLog& log, QuietInputs& quiet) {
  const auto add_known = [&](const Resource& resource, const CpuSet& allowed) {
    if (log.find(resource) != nullptr) quiet.values.emplace(resource, allowed);
  };
  if (quiet.interrupts && log.has(Kind::kInterruptAffinity)) {
    for (const Interrupt& one : *quiet.interrupts)
      add_known(Resource::numbered(Kind::kInterruptAffinity, one.number), one.allowed);
  }
  if (quiet.kernel_threads) {
    for (const auto& [process, allowed] : *quiet.kernel_threads)
      add_known(Resource::of_process(Kind::kThreadAffinity, process.pid, process.start_ticks), allowed);
  }
  for (const KindRow& row : all_rows()) {
    // The node has just one of these.
    if (row.folder != nullptr && !has_part(row.folder, "{}")) resources.push_back({row.kind});
  }
  for (const char* protocol : kNeighbourProtocols) resources.push_back({Kind::kProbeInterval, protocol});
  for (const std::string& queue : quiet.receive_queues.value_or(std::vector<std::string>()))
    resources.push_back({Kind::kRpsCpus, queue});
  for (const Resource& resource : resources) {
    if (!quiet.values.contains(resource)) quiet.values.emplace(resource, read_value(root, resource));
  }
}

void read_kernels_work(const Node& node, const Inputs& inputs, const UndoLog& log, std::set<int>& bound_threads,
                       QuietInputs& quiet) {
  const Root& root = node.root;
  const QuietSettings& settings = node.own().quiet;
  const auto moves = [&](QuietItem item) { return settings.is_enabled() && settings.moves(item); };
  quiet.neighbours = find_neighbours(root, node.config);
  quiet.kernel_version = read_kernel_version(root);
  quiet.watchdog_is_off = root.attribute("/proc/sys/kernel/watchdog") == "0";
  quiet.interrupts = read_interrupts(root);
  quiet.is_capture = root.is_capture();
  quiet.interrupts_are_crios = quiet.neighbours && quiet.neighbours->contains(QuietItem::kInterrupts) &&
                               quiet.neighbours->at(QuietItem::kInterrupts).starts_with(kCrioHook);
  if (!node.hierarchy.is_v1()) quiet.schedulable = CgroupFiles{root, node.hierarchy, ""}.effective_cpus();

  const CpuSet quiet_cpus = node.machine.isolated_online_or_not() | possibly_exclusive(inputs);
  const bool avoids_shared = settings.housekeeping && settings.housekeeping->value == Housekeeping::kReserved;
  const CpuSet& avoided = avoids_shared ? node.machine.present : quiet_cpus;
  const auto needs = [&](QuietItem item, Kind kind) { return (moves(item) && !avoided.empty()) || log.has(kind); };
  if (quiet.interrupts && node.machine.nodes.size() > 1 && needs(QuietItem::kInterrupts, Kind::kDefaultAffinity))
    read_whereabouts(node, avoided, *quiet.interrupts);
  if (moves(QuietItem::kInterrupts) && !quiet.is_capture && quiet.neighbours &&
      neighbour_with(QuietItem::kInterrupts, quiet, log) == nullptr)
    read_irqbalance(node, log, quiet);
  if (needs(QuietItem::kKernelThreads, Kind::kThreadAffinity))
    quiet.kernel_threads = read_movable_kernel_threads(root, bound_threads);
  if (needs(QuietItem::kRps, Kind::kRpsCpus)) quiet.receive_queues = read_receive_queues(root);
  const bool tunes = settings.allows_tuning() && quiet.tuning;
  read_values(root, tunes ? read_for_tuning(node, quiet_cpus, quiet) : std::vector<Resource>(), log, quiet);
}

}  // namespace

Result<std::vector<std::string>> read_receive_queues(const Root& root) {
  std::vector<std::string> queues;
  for (const DirectoryEntry& device : TRY(root.list_if_present("/sys/class/net"))) {
    for (const DirectoryEntry& queue :
         TRY(root.list_if_present(fmt::format("/sys/class/net/{}/queues", device.name)))) {
      if (queue.name.starts_with("rx-")) queues.push_back(fmt::format("{}/queues/{}", device.name, queue.name));
    }
  }
  return queues;
}

std::optional<QuietInputs> read_quiet_inputs(const Node& node, const Inputs& inputs, const std::set<std::string>& pods,
                                             const std::optional<Tuning>& tuning, std::set<int>& bound_threads) {
  const UndoLog none;
  const UndoLog& log = inputs.undo ? *inputs.undo : none;
  const bool moves_work = node.own().quiet.is_enabled() || log.has_quiet_entries();
  if (!moves_work && pods.empty() && !log.has_partitions()) return std::nullopt;
  QuietInputs quiet{.tuning = tuning ? *tuning : load_tuning(node.root)};
  if (moves_work) read_kernels_work(node, inputs, log, bound_threads, quiet);
  quiet.partitions = read_partition_inputs(node, pods, quiet.values);
  for (const auto& [resource, entry] : log.entries) {
    if (is_for_quiet_cpus(resource.kind) && !quiet.values.contains(resource))
      quiet.values.emplace(resource, read_value(node.root, resource));
  }
  return quiet;
}

}  // namespace coreward
