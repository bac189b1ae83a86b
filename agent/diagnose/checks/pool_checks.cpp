#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "policy/placement/pick_topology.h"
#include "topology/base/text.h"
#include "topology/read_machine.h"

namespace coreward::checks {
namespace {

// One line of evidence for each container that may run on `cpus` without owning them.
std::vector<std::string> shared_containers_on(const Facts& facts, const CpuSet& cpus) {
  std::vector<std::string> lines;
  if (!facts.pods) return lines;
  for (const SeenPod& pod : *facts.pods) {
    for (const SeenContainer& container : pod.containers) {
      if (!container.is_sandbox && container.effective.intersects(cpus) &&
          !(container.has_own_cpus && (facts.placement ? container.cpus : cpus).includes(container.effective)))
        lines.push_back(fmt::format("{} runs on {}", pod.label(container), container.effective.str()));
    }
  }
  return lines;
}

std::string reserve_strictly(const Facts& facts) {
  const Pools& pools = facts.pools;
  if (pools.shared.empty())
    return comment("Every CPU that is not reserved is isolated. Isolate fewer, or if this is meant:") +
           fmt::format("touch {}\n", kIgnoreIsolcpusFile);
  return fixes::change_kubelet(
      facts,
      fmt::format(
          R"(Give the kubelet reservedSystemCPUs: "{}" and, from 1.33, the CPU policy option strict-cpu-reservation.)",
          (pools.reserved | pools.isolated).str()));
}

std::optional<std::string> misalignment_of(const Facts& facts, const SeenContainer& container) {
  CpuSet nodes;
  int largest = 1;
  for (const NumaNode& node : facts.node.machine.nodes) {
    if (node.cpus.intersects(container.cpus)) nodes.insert(node.id);
    largest = std::max(largest, (node.cpus - facts.pools.reserved).size());
  }
  if (!nodes.empty() && !container.mems.empty() && !container.mems.intersects(nodes) &&
      facts.node.machine.memory_nodes.intersects(nodes))
    return fmt::format("has its CPUs {} on NUMA node {}, and its memory on node {}", container.cpus.str(), nodes.str(),
                       container.mems.str());
  const bool spreads = facts.node.config.settings.cpu_options().distribute_across_numa;
  if (spreads || nodes.size() <= (container.cpus.size() + largest - 1) / largest) return std::nullopt;
  return fmt::format("has its CPUs {} on the NUMA nodes {}, though fewer could hold them", container.cpus.str(),
                     nodes.str());
}

}  // namespace

const KubeletSettings* static_kubelet(const Facts& facts) {
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  return kubelet && kubelet->static_policy.value ? &*kubelet : nullptr;
}

Verdict isolated_in_shared_pool(const Facts& facts) {
  const CpuSet& isolated = facts.pools.isolated;
  if (isolated.empty()) return {};
  TRY(facts.kubelet_is_known);
  const KubeletSettings* kubelet = static_kubelet(facts);
  std::vector<std::string> evidence = shared_containers_on(facts, isolated);
  if (kubelet != nullptr) {
    const CpuManagerState state = facts.cpu_state.value_or(std::nullopt).value_or(CpuManagerState());
    const bool is_strict = state.is_static() ? !state.shared.intersects(facts.kubelet_reserves)
                                             : kubelet->cpu_options.value.strict_cpu_reservation ||
                                                   facts.node.config.settings.workload_partitioning;
    const CpuSet open = is_strict ? isolated - facts.kubelet_reserves : isolated;
    if (!open.empty())
      evidence.insert(evidence.begin(), fmt::format("the static policy hands out CPU {} like any other", open.str()));
  } else if (!facts.placement) {
    const SeenCgroup* pods = facts.layout ? &facts.layout->named.front() : nullptr;
    const bool is_there = pods != nullptr && pods->exists;
    if (!is_there && !facts.node.config.settings.kubelet) return {};
    const CpuSet& online = facts.node.machine.online;
    const CpuSet open = is_there ? pods->effective.value_or(online) : facts.pools.reserved.empty() ? online : CpuSet();
    if (open.intersects(isolated))
      evidence.insert(evidence.begin(), fmt::format("{} {} the CPUs {}", facts.pods_cgroup.path,
                                                    is_there ? "has" : "will have", open.str()));
  }
  if (evidence.empty()) return passes_if_known(facts.pods);
  return Diagnostics{
      {.message = fmt::format("ordinary pods may run on the isolated CPUs {}, where the kernel balances no load: "
                              "their threads pile up on one CPU",
                              isolated.str()),
       .evidence = evidence,
       .fix = kubelet != nullptr ? reserve_strictly(facts)
              : facts.placement  ? "systemctl restart coreward\n"
                                 : fixes::confine_to_pools(facts)}};
}

Verdict ignore_isolcpus(const Facts& facts) {
  const Machine& machine = facts.node.machine;
  if (!machine.ignore_isolcpus) return {};
  return Diagnostics{
      {.message = machine.kernel_isolated.empty()
                      ? fmt::format("{} exists, and changes nothing: no CPU is isolated", kIgnoreIsolcpusFile)
                      : fmt::format("{} exists, so the isolated CPUs {} count as ordinary ones, though the kernel "
                                    "balances no load there",
                                    kIgnoreIsolcpusFile, machine.kernel_isolated.str()),
       .severity = Severity::kInfo,
       .fix = comment("If that is not meant:") + fmt::format("rm {}\n", kIgnoreIsolcpusFile)}};
}

Verdict split_core(const Facts& facts) {
  const Machine& machine = facts.node.machine;
  if (!machine.cpus.front().core) return system_failure("sysfs does not say which CPUs share a core");
  const CpuPools& pools = facts.pools;
  Diagnostics findings;
  const auto report = [&](Pool pool, const CpuSet& cpus, const CpuSet& ignored, Severity severity,
                          const std::string& fix) {
    const CpuSet siblings = machine.whole_cores(cpus) - cpus - ignored;
    if (siblings.empty()) return;
    findings.push_back(
        {.message = fmt::format("{} CPU {} shares a core with CPU {}, which is in another pool; they slow each other",
                                name_of(pool), (machine.whole_cores(siblings) & cpus).str(), siblings.str()),
         .severity = severity,
         .fix = fix});
  };
  const CpuSet& isolated = pools.isolated;
  report(Pool::kIsolated, isolated, {}, Severity::kWarning,
         comment("Boot with the arguments that this prints:") +
             fmt::format("coreward render kernel-args {}\n",
                         shell_word((machine.whole_cores(isolated) - machine.whole_cores(pools.reserved)).str())));

  const std::string whole = (machine.whole_cores(pools.reserved) - isolated).str();
  const bool is_kubelets = pools.from_kubelet || !pools.kubelet_reserved.empty();
  // The kubelet's own pick often reserves half a core, so that is only information.
  report(Pool::kReserved, pools.reserved, isolated, pools.is_chosen ? Severity::kWarning : Severity::kInfo,
         is_kubelets ? fixes::change_kubelet(facts, fmt::format("Give the kubelet reservedSystemCPUs: \"{}\".",
                                                                machine.whole_cores(pools.reserved | isolated).str()))
                     : fixes::set_and_apply(facts, "cpus.reserved", '"' + whole + '"'));
  report(Pool::kExclusive, facts.exclusive, isolated, Severity::kInfo,
         comment("Ask for whole cores. The CPU policy option full-pcpus-only refuses anything else.") +
             "coreward topology\n");
  return findings;
}

Verdict uneven_cores(const Facts& facts) {
  TRY(facts.kubelet_is_known);
  if (static_kubelet(facts) == nullptr || PickTopology(facts.node.machine, View::kActual).has_even_cores()) return {};
  return Diagnostics{
      {.message = "the cores differ in their number of online threads, and the static policy assumes that they do "
                  "not: it can hand out a reserved or busy CPU",
       .fix = comment("Bring offline threads back. On a hybrid processor, set pods.placement = true in place of "
                      "the static policy.") +
              "coreward topology\n"}};
}

Verdict numa_misaligned(const Facts& facts) {
  if (facts.node.machine.nodes.size() < 2) return {};
  TRY(facts.owners_are_known);
  Diagnostics findings;
  for (const SeenPod& pod : *TRY(seen(facts.pods))) {
    for (const SeenContainer& container : pod.containers) {
      const std::optional<std::string> fault =
          container.has_own_cpus ? misalignment_of(facts, container) : std::nullopt;
      if (!fault) continue;
      findings.push_back(
          {.message = pod.label(container) + " " + *fault,
           .fix =
               comment(
                   "With the kubelet's topologyManagerPolicy: single-numa-node, a pod is refused rather than split.") +
               fixes::recreate(pod)});
    }
  }
  return findings;
}

Verdict pods_on_reserved_cpus(const Facts& facts) {
  TRY(facts.kubelet_is_known);
  const KubeletSettings* kubelet = static_kubelet(facts);
  const CpuSet& reserved = facts.pools.reserved;
  // Under workload partitioning the management pods belong there, and the kubelet keeps the others away.
  if (reserved.empty() || !facts.pools.is_chosen || facts.placement || facts.node.config.settings.workload_partitioning)
    return {};
  const std::vector<std::string> evidence = shared_containers_on(facts, reserved);
  if (evidence.empty() && (kubelet == nullptr || kubelet->cpu_options.value.strict_cpu_reservation))
    return passes_if_known(facts.pods);
  return Diagnostics{
      {.message = fmt::format(
           "shared containers may run on the reserved CPUs {}; the kubelet only keeps the scheduler from counting them",
           reserved.str()),
       .severity = Severity::kInfo,
       .evidence = evidence,
       .fix = kubelet != nullptr ? reserve_strictly(facts) : fixes::confine_to_pools(facts)}};
}

// Once coreward has enforced, the drift check reports this instead.
Verdict lost_cpus(const Facts& facts) {
  const SeenCgroup& pods = TRY(seen(facts.layout))->named.front();
  if (facts.node.hierarchy.is_v1()) TRY(pods.is_legible);
  const CpuSet lost = facts.pools.shared - facts.kubelet_reserves - pods.cpus.value_or(facts.node.machine.online);
  if (!facts.node.hierarchy.is_v1() || lost.empty() || facts.has_enforced) return {};
  return Diagnostics{
      {.message = fmt::format(
           "{} lacks the online CPU {}: on cgroup v1 a CPU that was offline never returns to a cpuset, and a "
           "container that is given it fails to start",
           pods.name.path, lost.str()),
       .evidence = {"its cpuset is " + pods.cpus->str()},
       .fix = comment("This widens the cpusets from the top down, as the coreward service does after each hotplug.") +
              "coreward apply\n"}};
}

Verdict unplaced_containers(const Facts& facts) {
  if (!facts.placement) return {};
  TRY(facts.placement_is_known);
  std::set<std::string_view> placed;
  for (const auto& [uid, pod] : facts.placement->pods) {
    for (const auto& [id, container] : pod.running) placed.insert(id);
  }
  std::vector<std::string> evidence;
  bool any_named = false;
  bool any_unknown = false;
  for (const SeenPod& pod : *TRY(seen(facts.pods))) {
    for (const SeenContainer& container : pod.containers) {
      any_named = any_named || !container.name.empty();
      any_unknown = any_unknown || !(container.is_sandbox || container.holds_workload || placed.contains(container.id));
      if (!container.name.empty() && !placed.contains(container.id))
        evidence.push_back(fmt::format("{} runs on {}", pod.label(container), container.effective.str()));
    }
  }
  if (any_unknown && !any_named) return system_failure("/var/log/containers does not tell containers from sandboxes");
  if (evidence.empty()) return {};
  return Diagnostics{
      {.message = "containers have started while coreward was not placing, and may run on every CPU of the pods cgroup",
       .evidence = evidence,
       .fix = "systemctl restart coreward\n"}};
}

}  // namespace coreward::checks
