#include "agent/inputs/node/quiet.h"

#include <fmt/core.h>

#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/inputs/node/neighbours.h"
#include "agent/state/migration_file.h"
#include "agent/state/tuning_file.h"
#include "cgroupfs/container_files.h"
#include "cgroupfs/irqbalance.h"
#include "cgroupfs/record_file.h"
#include "cgroupfs/tunables.h"

namespace coreward {
namespace {

Result<IrqbalanceBans> ask_for_bans(const Irqbalance& irqbalance) {
  const TunableId id = TunableId::of_process(Tunable::kIrqbalanceCpus, irqbalance.pid, irqbalance.start_ticks);
  return parse_irqbalance_setup(TRY(call_irqbalance(id.folder(), "setup")));
}

// While the kubelet and placement hand over, each starts from empty books. The containers run on meanwhile, on the CPUs
// that they had before.
Result<CpuOwners> with_migrating_containers(const Root& root, Result<CpuOwners> owners) {
  if (!owners) return owners;
  const Migration migration = TRY(load_migration(root)).value_or(Migration());
  for (const Migration::Container& container : migration.containers) {
    if (!container.has_own_cpus) continue;
    owners->exclusive |= container.cpus;
    owners->containers.try_emplace({container.uid, container.name}, container.cpus);
  }
  return owners;
}

// CRI-O's hook takes some of the quiet CPUs out of the same masks, so it never undoes our work. Once we have moved
// interrupts they stay ours, so that they get their masks back.
void take_interrupts_that_crio_misses(const Node& node, const Record& record, const QuietHints& hints,
                                      Neighbours& neighbours) {
  const auto other = neighbours.find(QuietItem::kInterrupts);
  if (other == neighbours.end() || !other->second.starts_with(kCrioHook)) return;
  const Tuning tuning = hints.tuning ? *hints.tuning : load_tuning(node.root).value_or(Tuning());
  if (tuning.crio_misses_interrupts || record.tunables.contains({.tunable = Tunable::kDefaultAffinity}))
    neighbours.erase(other);
}

}  // namespace

Result<std::vector<std::string>> read_receive_queues(const Root& root) {
  std::vector<std::string> queues;
  const auto devices = TRY(if_present(root.list("/sys/class/net"))).value_or(std::vector<DirectoryEntry>());
  for (const DirectoryEntry& device : devices) {
    const std::string folder = fmt::format("/sys/class/net/{}/queues", device.name);
    for (const DirectoryEntry& queue : TRY(if_present(root.list(folder))).value_or(std::vector<DirectoryEntry>())) {
      if (queue.name.starts_with("rx-")) queues.push_back(fmt::format("{}/queues/{}", device.name, queue.name));
    }
  }
  return queues;
}

Result<CpuOwners> owners_in(const PlacementState& state) {
  if (state.has_other_placer)
    return system_failure("another plugin places containers, so the exclusive CPUs are unknown");
  return CpuOwners::of(state);
}

Result<CpuOwners> read_cpu_owners(const Node& node, const NodePlan& host) {
  if (host.places_containers) return owners_in(TRY(load_placement(node.root)).value_or(PlacementState()));
  const Settings& settings = node.config.settings;
  // While a change of policy is pending, the running kubelet's is not in its files.
  const bool may_be_static = host.has_static_policy || !host.restores_unlisted || !settings.kubelet;
  if (!may_be_static) return CpuOwners();
  const std::optional<CpuManagerState> state = TRY(read_cpu_manager_state(node.root, node.config.cpu_state_file()));
  // The kubelet advises deleting the file, and its containers run on meanwhile.
  if (!state && (host.kubelet_is_unknown || (host.has_static_policy && host.pods_cgroup &&
                                             has_qos_children(node.root, node.hierarchy, *host.pods_cgroup))))
    return system_failure("without the kubelet's cpu_manager_state, the exclusive CPUs are unknown");
  if (!state) return CpuOwners();
  if (state->damage && state->policy.empty())
    return system_failure(node.root.display(node.config.cpu_state_file()) +
                          " is damaged, so the exclusive CPUs are unknown");
  if (host.has_static_policy && !state->is_static())
    return system_failure("the kubelet's cpu_manager_state is of another policy, so the exclusive CPUs are unknown");
  CpuOwners owners{.exclusive = state->held()};
  for (const auto& [uid, holdings] : state->pods) {
    for (const auto& [name, cpus] : holdings) owners.containers[{uid, name}] = cpus;
  }
  return owners;
}

QuietEvidence quiet_evidence_of(const Node& node, QuietHints& hints) {
  const Root& root = node.root;
  QuietEvidence evidence{.neighbours = find_neighbours(root, node.config), .version = node.hierarchy.version()};
  if (!node.hierarchy.is_v1()) evidence.schedulable = CgroupFiles{root, node.hierarchy, ""}.effective_cpus();
  evidence.kernel_version = read_kernel_version(root);
  evidence.watchdog_is_off = root.attribute("/proc/sys/kernel/watchdog") == "0";
  evidence.read = [&](const TunableId& id) { return read_tunable(root, id); };
  evidence.interrupts = [&] { return read_interrupts(root); };
  evidence.node_of = [&](const Interrupt& interrupt) { return read_node_of(root, interrupt); };
  evidence.effective_affinity = [&](const Interrupt& interrupt) {
    return read_effective_affinity(root, interrupt).value_or(interrupt.allowed);
  };
  evidence.kernel_threads = [&] { return read_movable_kernel_threads(root, hints.bound_threads); };
  evidence.receive_queues = [&] { return read_receive_queues(root); };
  if (root.is_live()) evidence.irqbalance = [&] { return find_irqbalance(root, node.hierarchy); };
  evidence.bans_of = ask_for_bans;
  evidence.is_populated = [&](const std::string& cgroup) {
    return count_threads(root, node.hierarchy, cgroup) != std::size_t{0};
  };
  evidence.cpufreq = [&](int cpu, const char* file) {
    return read_cgroup_file(root, fmt::format("/sys/devices/system/cpu/cpu{}/cpufreq/{}", cpu, file))
        .map([](const std::optional<std::string>& text) { return text.value_or(""); });
  };
  return evidence;
}

std::optional<QuietPlan> plan_quiet(const Node& node, const NodePlan& host, const Record& record, QuietHints& hints) {
  const QuietSettings& settings = node.config.settings.own.quiet;
  if (node.essentials_only || (!settings.is_enabled() && record.tunables.empty())) return std::nullopt;
  QuietEvidence evidence = quiet_evidence_of(node, hints);
  if (settings.is_enabled())
    evidence.owners = with_migrating_containers(node.root, hints.owners ? *hints.owners : read_cpu_owners(node, host));
  if (settings.allows_tuning()) evidence.tuning = hints.tuning ? *hints.tuning : load_tuning(node.root);
  if (evidence.neighbours) take_interrupts_that_crio_misses(node, record, hints, *evidence.neighbours);
  return plan_quiet(node.machine, host.pools, settings, evidence, record);
}

std::optional<QuietPlan> plan_quiet(const Node& node, const NodePlan& host) {
  QuietHints none;
  return plan_quiet(node, host, load_record(node.root).value_or(Record()), none);
}

std::vector<Difference> compare(const QuietPlan& plan, const Machine& machine) {
  std::vector<Difference> differences;
  for (const WantedTunable& want : plan.tunables) {
    Difference difference = compare_tunable(want, machine.online);
    if (!want.restoring || difference.is_drift()) differences.push_back(std::move(difference));
  }
  return differences;
}

}  // namespace coreward
