#include "agent/diagnose/checks/subjects.h"

#include <algorithm>

namespace coreward::subjects {
namespace {

const Settings& settings_of(const Facts& facts) { return facts.node.config.settings; }

template <class Test>
bool any_cgroup(const Facts& facts, Test test) {
  return facts.layout && std::ranges::any_of(facts.layout->named, test);
}

template <class Test>
bool any_container(const Facts& facts, Test test) {
  return facts.pods && std::ranges::any_of(
                           *facts.pods, [&](const SeenPod& pod) { return std::ranges::any_of(pod.containers, test); });
}

bool has_weight(const SeenCgroup& cgroup) { return cgroup.limits.contains(Kind::kCpuWeight); }

}  // namespace

bool any_node(const Facts& /*facts*/) { return true; }

bool configuration(const Facts& facts) { return !facts.node.config.own_files.empty() || kubelet(facts); }

bool kubelet(const Facts& facts) { return settings_of(facts).kubelet || settings_of(facts).unknown_kubelet; }

bool kubelet_unit(const Facts& facts) { return facts.kubelet_unit && facts.kubelet_unit->has_value(); }

bool kubelet_or_pods(const Facts& facts) { return kubelet(facts) || pods_cgroup(facts); }

bool static_policy(const Facts& facts) {
  return settings_of(facts).kubelet && settings_of(facts).kubelet->static_policy.value;
}

bool cpu_state(const Facts& facts) { return facts.cpu_state && *facts.cpu_state; }

bool pods_in_cpu_state(const Facts& facts) { return cpu_state(facts) && !(*facts.cpu_state)->pods.empty(); }

bool reserved_memory(const Facts& facts) {
  const std::optional<KubeletSettings>& settings = settings_of(facts).kubelet;
  return settings && (settings->static_memory_policy.value || !settings->reserved_memory.value.empty());
}

bool memory_state(const Facts& facts) { return facts.memory_state && *facts.memory_state; }

bool cgroup_v1(const Facts& facts) { return facts.node.hierarchy.is_v1(); }

bool pods_cgroup(const Facts& facts) {
  return any_cgroup(facts, [](const SeenCgroup& cgroup) { return cgroup.role == Role::kPods && cgroup.exists; });
}

bool unenforced_v1_pods_cgroup(const Facts& facts) {
  return cgroup_v1(facts) && pods_cgroup(facts) && !facts.has_enforced;
}

bool cgroup_that_kubelet_needs(const Facts& facts) {
  return any_cgroup(facts, [](const SeenCgroup& cgroup) { return cgroup.kubelet_needs; });
}

bool configured_cgroup(const Facts& facts) {
  return kubelet(facts) || any_cgroup(facts, [](const SeenCgroup& cgroup) { return !cgroup.origin.empty(); });
}

bool slice(const Facts& facts) {
  return any_cgroup(facts, [](const SeenCgroup& cgroup) { return cgroup.exists && cgroup.name.is_slice(); });
}

bool limited_cgroup(const Facts& facts) {
  const auto is_limited = [](const CgroupLoad& cgroup) {
    return cgroup.memory.limit || cgroup.memory_high || cgroup.pids.limit || cgroup.quota.milli;
  };
  return facts.load && (is_limited(facts.load->pods) ||
                        std::ranges::any_of(facts.load->host, [&](const auto& one) { return is_limited(one.second); }));
}

bool weights_of_host_and_pods(const Facts& facts) {
  return any_cgroup(facts, [](const SeenCgroup& one) { return one.role == Role::kPods && has_weight(one); }) &&
         any_cgroup(facts, [](const SeenCgroup& one) { return one.name.unit == "system.slice" && has_weight(one); });
}

bool partition(const Facts& facts) {
  const auto is_partition = [](const auto& entry) { return entry.second != "member"; };
  return any_cgroup(facts, [](const SeenCgroup& cgroup) { return cgroup.partition.value_or("member") != "member"; }) ||
         any_container(facts,
                       [&](const SeenContainer& one) { return std::ranges::any_of(one.partitions, is_partition); });
}

bool planned_value(const Facts& facts) { return facts.items && !facts.items->empty(); }

bool planned_pods_cgroup(const Facts& facts) { return facts.decision && facts.decision->in_force.pods_cgroup; }

bool kernel_isolated_cpus(const Facts& facts) { return !facts.node.machine.kernel_isolated.empty(); }

bool isolated_cpus_beside_pods(const Facts& facts) { return !facts.pools.isolated.empty() && kubelet_or_pods(facts); }

// Placement and OpenShift's workload partitioning put pods there on purpose.
bool reserved_cpus_open_to_pods(const Facts& facts) {
  return !facts.pools.reserved.empty() && facts.pools.is_chosen && kubelet_or_pods(facts) && !facts.placement &&
         !settings_of(facts).workload_partitioning;
}

bool reservation_or_kubelet(const Facts& facts) {
  return kubelet_or_pods(facts) || !facts.pools.reserved.empty() ||
         any_cgroup(facts, [](const SeenCgroup& cgroup) { return cgroup.exists && !cgroup.origin.empty(); });
}

bool pinned_cpus(const Facts& facts) { return !facts.pinned().empty(); }

bool reserved_or_pinned_cpus(const Facts& facts) { return !facts.pools.reserved.empty() || pinned_cpus(facts); }

bool boot_arguments(const Facts& facts) {
  return facts.boot.arguments && *facts.boot.arguments && !(*facts.boot.arguments)->empty();
}

bool written_boot_arguments(const Facts& facts) { return facts.boot.written && !facts.boot.written->empty(); }

bool clock_that_matters(const Facts& facts) { return facts.boot.clock && !facts.boot.clock->current.empty(); }

bool available_memory(const Facts& facts) { return facts.load && facts.load->meminfo_bytes("MemAvailable:"); }

bool counted_tasks(const Facts& facts) {
  return facts.load && facts.node.machine.pid_limit &&
         (facts.load->threads > 0 || facts.load->pods.pids.used || facts.load->used_by_host(Kind::kPids));
}

bool memory_reservation(const Facts& facts) { return facts.reserved_memory_bytes() > 0; }

bool daemon_under_floor(const Facts& facts) {
  return facts.load && std::ranges::any_of(facts.daemons(), [&](const Task* daemon) {
           return facts.load->floor_above(daemon->cgroups.memory) > 0;
         });
}

bool containers(const Facts& facts) {
  return any_container(facts, [](const SeenContainer& container) { return !container.is_sandbox; });
}

bool pinned_container(const Facts& facts) { return any_container(facts, &SeenContainer::has_own_cpus); }

bool pinned_container_under_numa(const Facts& facts) {
  return facts.node.machine.nodes.size() > 1 && pinned_container(facts);
}

bool placement_setting(const Facts& facts) { return settings_of(facts).own.pods.places(); }

bool placement(const Facts& facts) { return facts.placement.has_value(); }

}  // namespace coreward::subjects
