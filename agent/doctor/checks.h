#pragma once

#include "agent/doctor/doctor.h"
#include "agent/inspect/facts.h"

// Each check is a pure function of the facts, named after the id of its findings. It fails if it cannot look.
namespace coreward::checks {

using Verdict = Result<Findings>;

// A part of the facts, without a copy.
template <class T>
Result<const T*> seen(const Result<T>& part) {
  if (!part) return Failure(part.error());
  return &*part;
}

Verdict cpu_manager_checksum(const Facts& facts);
Verdict stale_cpu_manager_state(const Facts& facts);
Verdict leaked_init_cpus(const Facts& facts);
Verdict double_booked_cpus(const Facts& facts);

Verdict reserved_memory_mismatch(const Facts& facts);
Verdict stale_memory_manager_state(const Facts& facts);

Verdict cgroup_v1_refused(const Facts& facts);
Verdict invalid_partition(const Facts& facts);
Verdict missing_controller(const Facts& facts);
Verdict missing_reserved_cgroup(const Facts& facts);
Verdict cgroup_name(const Facts& facts);

Verdict driver_mismatch(const Facts& facts);
Verdict duplicate_pods_cgroup(const Facts& facts);
Verdict duplicate_cgroup_mounts(const Facts& facts);

Verdict drift(const Facts& facts);
Verdict systemd_disagrees(const Facts& facts);

Verdict isolated_in_shared_pool(const Facts& facts);
Verdict ignore_isolcpus(const Facts& facts);
Verdict split_core(const Facts& facts);
Verdict uneven_cores(const Facts& facts);
Verdict numa_misaligned(const Facts& facts);
Verdict pods_on_reserved_cpus(const Facts& facts);
Verdict lost_cpus(const Facts& facts);
Verdict unplaced_containers(const Facts& facts);

Verdict intruder(const Facts& facts);
Verdict irq_on_pinned_cpu(const Facts& facts);
Verdict inherited_affinity(const Facts& facts);

Verdict throttled_exclusive(const Facts& facts);
Verdict reserved_overloaded(const Facts& facts);
Verdict near_limit(const Facts& facts);
Verdict host_outweighed(const Facts& facts);

}  // namespace coreward::checks
