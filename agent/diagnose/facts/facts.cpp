#include "agent/diagnose/facts/facts.h"

#include <algorithm>
#include <array>
#include <utility>

#include "agent/inputs/kubelet/kubelet_process.h"
#include "agent/inputs/node/kubelet_start.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/observe.h"
#include "cgroupfs/undo_file.h"
#include "policy/plan/unknown.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

Result<void> read_configuration(const Root& root, ConfigOverrides overrides, Facts& facts) {
  Result<Config> config = load_config(root, overrides);
  if (config) {
    facts.node.config = std::move(*config);
    return {};
  }
  const Error first = config.error();
  if (is_absent(first) && (overrides.config || overrides.kubelet_config)) return Failure(first);
  facts.faults.push_back(first);
  // A fault in our TOML should not hide the kubelet's.
  overrides.own = OwnSettings();
  config = load_config(root, overrides);
  if (config) {
    facts.node.config = std::move(*config);
    return {};
  }
  if (config.error().message != first.message) facts.faults.push_back(config.error());
  facts.kubelet_is_known = system_failure("the kubelet's configuration cannot be used");
  return {};
}

void read_plan(Facts& facts) {
  const Node& node = facts.node;
  const Machine& machine = node.machine;
  const Result<void>& has_cgroups = node.hierarchy.is_known();
  const bool is_whole = facts.faults.empty() && has_cgroups;
  facts.decision = is_whole ? decide(node, {Part::kHost, Part::kQuiet}) : system_failure("there is no plan");
  facts.items = system_failure("the configuration gives no plan");
  if (!has_cgroups) facts.items = Failure(has_cgroups.error());
  if (is_whole && !facts.decision) facts.faults.push_back(facts.decision.error());

  // Without a plan, the kubelet's own reservation still tells which CPUs are reserved.
  Diagnostics unheeded;
  Baseline baseline = Baseline::of(machine);
  const CpuPools none{Pools::undivided(machine)};
  facts.pools = divide_cpus(machine, {{}, node.config.settings.kubelet}, baseline, unheeded).value_or(none);
  facts.kubelet_reserves = facts.pools.kubelet_reserved;
  facts.warnings = node.config.warnings;
  if (!has_cgroups) facts.warnings.push_back({kNodeUnreadable, has_cgroups.error().message});
  if (!facts.decision) return;

  const Plan& plan = facts.decision->in_force;
  facts.pools = plan.pools;
  facts.warnings = facts.decision->all_warnings(plan);
  if (plan.places_containers) {
    facts.placement = placement_status(node.root, facts.warnings);
    if (!load_placement(node.root)) facts.placement_is_known = system_failure("placement.json cannot be used");
  }
  facts.items = survey(node.root, node.hierarchy, plan, /*force=*/false);
  facts.owners = facts.decision->owners;
  if (plan.keeps_cpus_quiet()) facts.quiet = plan.quiet;
}

Result<std::vector<Interrupt>> read_interrupt_facts(Facts& facts) {
  const Root& root = facts.node.root;
  std::vector<Interrupt> interrupts = TRY(read_interrupts(root));
  const UndoLog log = load_undo_log(root).value_or(UndoLog());
  const CpuSet pinned = facts.pinned();
  for (Interrupt& interrupt : interrupts) {
    // On Linux 6.1 only a refused write shows that an interrupt is managed.
    const UndoEntry* const entry = log.find(Resource::numbered(Kind::kInterruptAffinity, interrupt.number));
    if (entry != nullptr && !entry->refusal.empty()) interrupt.is_movable = false;
    if (interrupt.allowed.intersects(pinned))
      facts.effective_affinities[interrupt.number] = TRY(read_effective_affinity(root, interrupt));
  }
  return interrupts;
}

// Owners come from cpu_manager_state or from our ledger. Without either, a Guaranteed container that has just as many
// CPUs as its limit was pinned by somebody else.
void find_owners(Facts& facts) {
  const Machine& machine = facts.node.machine;
  const CpuManagerState state = facts.cpu_state.value_or(std::nullopt).value_or(CpuManagerState());
  std::map<std::string_view, const Ledger::Container*> placed;
  if (facts.placement) {
    facts.exclusive = facts.placement->exclusive();
    for (const auto& [uid, pod] : facts.placement->pods) {
      for (const auto& [id, container] : pod.running) placed[id] = &container;
    }
  }
  if (const auto& kubelet = facts.node.config.settings.kubelet;
      state.policy.empty() && (!facts.cpu_state || (kubelet && kubelet->static_policy.value)))
    facts.owners_are_known = system_failure("without the kubelet's cpu_manager_state, the exclusive CPUs are unknown");
  if (!facts.placement_is_known) facts.owners_are_known = facts.placement_is_known;
  // An unknown kubelet may keep its cpu_manager_state elsewhere.
  if (state.policy.empty() && !facts.kubelet_is_known) facts.owners_are_known = facts.kubelet_is_known;
  // StarlingX's kubelet also enters its platform pods, and those that have isolated CPUs.
  facts.exclusive |= state.held() - (facts.is_starlingx ? facts.kubelet_reserves : CpuSet());
  facts.exclusive &= machine.online;
  if (!facts.pods) return;
  for (SeenPod& pod : *facts.pods) {
    if (const auto entry = state.pods.find(pod.uid); entry != state.pods.end()) {
      for (const auto& [name, cpus] : entry->second) pod.own_cpus |= cpus & facts.exclusive;
    }
    if (facts.placement && facts.placement->pods.contains(pod.uid))
      pod.own_cpus |= facts.placement->pods.at(pod.uid).held;
    for (SeenContainer& container : pod.containers) {
      const CpuSet& cpus = container.cpus;
      if (container.is_sandbox || cpus.empty()) continue;
      if (const auto ours = placed.find(container.id); ours != placed.end()) {
        container.has_own_cpus = !ours->second->own().empty();
        continue;
      }
      const bool fits_its_limit = pod.guaranteed && container.quota.milli == cpus.size() * std::int64_t{1000} &&
                                  !facts.placement && !state.is_static() && !cpus.includes(facts.pools.shared) &&
                                  !cpus.intersects(facts.pools.reserved);
      container.has_own_cpus =
          (pod.guaranteed && facts.exclusive.includes(cpus)) || machine.isolated().includes(cpus) || fits_its_limit;
      if (fits_its_limit) facts.exclusive |= cpus - machine.isolated();
    }
  }
}

void index_residents(Facts& facts) {
  for (std::size_t i = 0; facts.pods && i < facts.pods->size(); ++i) {
    const SeenPod& pod = (*facts.pods)[i];
    facts.residents[pod.cgroup] = {i, std::nullopt};
    for (std::size_t j = 0; j < pod.containers.size(); ++j) facts.residents[pod.containers[j].cgroup] = {i, j};
  }
}

// For a node whose log folders do not tell.
void mark_pause_containers(Facts& facts) {
  if (!facts.tasks) return;
  for (const Task& task : *facts.tasks) {
    const auto found = facts.residents.find(task.cgroups.path);
    if (task.process.name != "pause" || found == facts.residents.end() || !found->second.second) continue;
    SeenContainer& container = (*facts.pods)[found->second.first].containers[*found->second.second];
    container.is_sandbox = container.is_sandbox || (container.name.empty() && !container.has_own_cpus);
  }
}

// A container that has a name runs a program of the pod's own, even if that is QEMU.
void mark_sandboxed_pods(Facts& facts) {
  if (!facts.tasks) return;
  for (const Task& task : *facts.tasks) {
    const auto [pod, container] = facts.resident_of(task.cgroups.path);
    if (pod == nullptr || !task.is_sandbox_runtime() || (container != nullptr && !container->name.empty())) continue;
    SeenPod& sandboxed = (*facts.pods)[facts.residents.at(pod->cgroup).first];
    sandboxed.is_sandboxed = true;
    for (SeenContainer& one : sandboxed.containers) {
      if (&one != container) continue;
      one.holds_workload = true;
      one.is_sandbox = false;
    }
  }
}

// A daemon that its limit has just killed has no process, so the names of units count too.
void mark_cgroups_of_daemons(Facts& facts) {
  if (!facts.load) return;
  constexpr std::array kUnitWords{"kubelet", "kubelite",      "containerd", "crio", "k3s",
                                  "rke2",    "k0scontroller", "k0sworker",  "ssh",  "sshd"};
  std::vector<std::string> homes{"/init.scope"};
  for (const Task* daemon : facts.daemons())
    homes.insert(homes.end(), {daemon->cgroups.path, daemon->cgroups.memory, daemon->cgroups.pids});
  for (const auto& [path, cgroup] : facts.load->host) {
    if (!path.ends_with(".service") || is_within(path, "/user.slice")) continue;
    const std::string unit = file_name_of(path);
    if (std::ranges::any_of(words(unit, ".-"), [&](std::string_view word) { return is_among(kUnitWords, word); }))
      homes.push_back(path);
  }
  for (const std::string& home : homes) {
    for (const std::string& level : levels_of(home)) {
      if (const auto found = facts.load->host.find(level); found != facts.load->host.end())
        found->second.holds_daemon = true;
    }
  }
}

bool withholds_cpu_controller(const Facts& facts) {
  return facts.layout && std::ranges::any_of(facts.layout->named, [](const SeenCgroup& cgroup) {
           return cgroup.role == Role::kPods && cgroup.withheld.contains(Controller::kCpu);
         });
}

}  // namespace

// Under the cgroupfs driver gVisor runs in the pod's own cgroup.
bool Facts::Resident::is_sandboxed_workload(const Task& task) const {
  return container != nullptr ? container->holds_workload : pod != nullptr && task.is_sandbox_runtime();
}

CpuSet Facts::Resident::own_cpus(const Task& task) const {
  const CpuSet containers = container != nullptr && container->has_own_cpus ? container->cpus : CpuSet();
  return is_sandboxed_workload(task) ? containers | pod->own_cpus : containers;
}

Facts::Resident Facts::resident_of(std::string_view cgroup) const {
  for (; !cgroup.empty() && is_within(cgroup, pods_cgroup.path); cgroup = cgroup.substr(0, cgroup.rfind('/'))) {
    const auto found = residents.find(cgroup);
    if (found == residents.end()) continue;
    const auto& [pod, container] = found->second;
    return {&(*pods)[pod], container ? &(*pods)[pod].containers[*container] : nullptr};
  }
  return {};
}

// Anybody can name a process, and a pod can hold a whole cluster.
const Task* Facts::host_process(std::string_view name) const {
  if (!tasks) return nullptr;
  const auto found = std::find_if(tasks->begin(), tasks->end(), [&](const Task& task) {
    const std::string& path = task.cgroups.path;
    return task.process.name == name && !is_within(path, pods_cgroup.path) && !is_within(path, "/user.slice") &&
           !path.ends_with(".scope");
  });
  return found == tasks->end() ? nullptr : &*found;
}

std::vector<const Task*> Facts::daemons() const {
  std::vector<const char*> names(kKubeletNames.begin(), kKubeletNames.end());
  names.insert(names.end(), {"containerd", "crio", "dockerd", "cri-dockerd", "sshd", "systemd-journal"});
  std::vector<const Task*> found;
  for (const char* name : names) {
    if (const Task* task = host_process(name)) found.push_back(task);
  }
  return found;
}

const SeenCgroup* Facts::named_cgroup(std::string_view path) const {
  if (!layout) return nullptr;
  const auto found = std::ranges::find_if(layout->named, [&](const SeenCgroup& one) { return one.name.path == path; });
  return found == layout->named.end() ? nullptr : &*found;
}

std::uint64_t Facts::reserved_memory_bytes() const {
  const std::optional<KubeletSettings>& kubelet = node.config.settings.kubelet;
  if (!kubelet) return 0;
  Quantity sum;
  for (const Amounts* amounts : {&kubelet->kube_reserved.amounts, &kubelet->system_reserved.amounts})
    sum = sum + amounts->memory.value_or(Setting<Quantity>()).value;
  return static_cast<std::uint64_t>(sum.value());
}

Result<void> Facts::pods_are_legible() const {
  if (!pods) return Failure(pods.error());
  for (const SeenPod& pod : *pods) TRY(pod.is_legible);
  return {};
}

std::string_view Facts::pool_of(int cpu) const {
  if (!node.machine.online.contains(cpu)) return "offline";
  if (exclusive.contains(cpu)) return name_of(Pool::kExclusive);
  return name_of(pools.isolated.contains(cpu)   ? Pool::kIsolated
                 : pools.reserved.contains(cpu) ? Pool::kReserved
                                                : Pool::kShared);
}

Result<Facts> gather_facts(const Root& root, const ConfigOverrides& overrides, Depth depth) {
  Facts facts;
  facts.node = node_without_settings(root);
  facts.node.machine = TRY(read_machine(root));
  TRY(read_configuration(root, overrides, facts));
  look_at_next_start(root, facts.node.config);
  read_plan(facts);
  // A kubelet that only its process describes is remembered while it is away, as when it fails to start.
  if (facts.decision && !facts.node.config.kubelet_run && !facts.decision->checkpoint_overrules)
    facts.node.config.settings = facts.decision->settings;
  if (const std::optional<std::string>& cause = facts.node.config.settings.unknown_kubelet)
    facts.kubelet_is_known = system_failure(*cause);
  static_cast<PodsLocation&>(facts) = locate_pods(facts.node);
  facts.kubelet_unit = read_kubelet_unit(facts.node);
  facts.is_starlingx = root.exists(kStarlingxFile);
  // A record that cannot be used was still written by an enforcement.
  const Result<UndoLog> record = load_undo_log(root);
  facts.has_enforced = !record || !record->empty();

  const Hierarchy& hierarchy = facts.node.hierarchy;
  facts.cpu_state = read_cpu_manager_state(root, facts.node.config.cpu_state_file());
  facts.memory_state = read_memory_manager_state(root, facts.memory_state_file());
  facts.numa_memory = read_numa_memory(root, facts.node.machine);
  facts.layout = read_layout(root, hierarchy, facts.node.machine,
                             named_cgroups(facts.node.config.settings, facts.naming, facts.pods_cgroup));
  facts.load = facts.layout ? read_node_load(root, hierarchy, facts.pods_cgroup.path) : Failure(facts.layout.error());
  facts.pods = read_pods(root, hierarchy, facts.pods_cgroup);
  facts.pods_cpusets = read_pods_cpusets(root, hierarchy, facts.pods_cgroup);
  index_residents(facts);
  find_owners(facts);
  // A real-time thread anywhere may be what keeps the cpu controller off.
  facts.tasks = read_tasks(
      root, depth == Depth::kAll || withholds_cpu_controller(facts) ? facts.node.machine.present : facts.pinned());
  mark_pause_containers(facts);
  mark_sandboxed_pods(facts);
  mark_cgroups_of_daemons(facts);
  facts.strays = find_stray_containers(facts);
  facts.interrupts = read_interrupt_facts(facts);
  facts.devices = read_device_checkpoint(root);
  facts.dependents = find_dependents(facts.node, facts.tasks);
  facts.boot = read_boot_facts(root, facts.node.machine, !facts.pinned().empty());
  facts.migration = load_migration(root);
  facts.neighbours = find_neighbours(root, facts.node.config);
  facts.workqueue_cpus = root.read(kWorkqueueMask).and_then(CpuSet::parse_mask);
  return facts;
}

}  // namespace coreward
