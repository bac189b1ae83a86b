#pragma once

#include "agent/diagnose/facts/facts.h"

// Whether the node has what a check looks at. Where it has not, the check neither passes nor fails.
namespace coreward::subjects {

bool any_node(const Facts& facts);
bool configuration(const Facts& facts);
bool kubelet(const Facts& facts);
bool kubelet_unit(const Facts& facts);
bool kubelet_or_pods(const Facts& facts);
bool static_policy(const Facts& facts);
bool cpu_state(const Facts& facts);
bool pods_in_cpu_state(const Facts& facts);
bool reserved_memory(const Facts& facts);
bool memory_state(const Facts& facts);

bool cgroup_v1(const Facts& facts);
bool pods_cgroup(const Facts& facts);
bool unenforced_v1_pods_cgroup(const Facts& facts);
bool cgroup_that_kubelet_needs(const Facts& facts);
bool configured_cgroup(const Facts& facts);
bool slice(const Facts& facts);
bool limited_cgroup(const Facts& facts);
bool weights_of_host_and_pods(const Facts& facts);
bool partition(const Facts& facts);
bool planned_value(const Facts& facts);
bool planned_pods_cgroup(const Facts& facts);

bool kernel_isolated_cpus(const Facts& facts);
bool isolated_cpus_beside_pods(const Facts& facts);
bool reserved_cpus_open_to_pods(const Facts& facts);
bool reservation_or_kubelet(const Facts& facts);
bool pinned_cpus(const Facts& facts);
bool reserved_or_pinned_cpus(const Facts& facts);

bool boot_arguments(const Facts& facts);
bool written_boot_arguments(const Facts& facts);
bool clock_that_matters(const Facts& facts);

bool available_memory(const Facts& facts);
bool counted_tasks(const Facts& facts);
bool memory_reservation(const Facts& facts);
bool daemon_under_floor(const Facts& facts);

bool containers(const Facts& facts);
bool pinned_container(const Facts& facts);
bool pinned_container_under_numa(const Facts& facts);
bool placement_setting(const Facts& facts);
bool placement(const Facts& facts);

}  // namespace coreward::subjects
