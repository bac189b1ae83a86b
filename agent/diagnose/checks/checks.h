#pragma once

#include "agent/diagnose/checks/doctor.h"
#include "agent/diagnose/checks/fixes.h"
#include "agent/diagnose/facts/facts.h"

// Each check is a pure function of the facts, named after its findings' id. It fails if a fact it needs is unknown.
namespace coreward::checks {

using fixes::comment;
using Verdict = Result<Diagnostics>;

// Lets TRY unwrap a part of the facts without copying it.
template <class T>
Result<const T*> seen(const Result<T>& part) {
  if (!part) return Failure(part.error());
  return &*part;
}

// For a check that found nothing, which counts as passed only if `part` could be read.
template <class T>
Verdict passes_if_known(const Result<T>& part) {
  return part ? Verdict() : Failure(part.error());
}

// One error, with the first reason in its message and the others as evidence; no finding if there is no reason.
Diagnostics startup_error(const std::string& what, const std::vector<std::string>& reasons, std::string fix);

// Null unless the kubelet is configured with the static CPU policy.
const KubeletSettings* static_kubelet(const Facts& facts);

// `obstacles` are the findings for which the kubelet cannot start. The fix has theirs.
Verdict kubelet_failed(const Facts& facts, const Diagnostics& obstacles);
Verdict kubelet_stopped(const Facts& facts);

Verdict cpu_manager_checksum(const Facts& facts);
Verdict stale_cpu_manager_state(const Facts& facts);
Verdict leaked_init_cpus(const Facts& facts);
Verdict double_booked_cpus(const Facts& facts);

Verdict reserved_memory_mismatch(const Facts& facts);
Verdict stale_memory_manager_state(const Facts& facts);

Verdict kubelet_will_not_start(const Facts& facts);
// The fix for a warning of the same id.
std::string fix_for_refusal(std::string_view message);

Verdict cgroup_v1_refused(const Facts& facts);
Verdict invalid_partition(const Facts& facts);
Verdict missing_controller(const Facts& facts);
Verdict missing_reserved_cgroup(const Facts& facts);
Verdict cgroup_name(const Facts& facts);

Verdict driver_mismatch(const Facts& facts);
Verdict container_outside_pods_cgroup(const Facts& facts);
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
Verdict pods_cpuset_narrowed(const Facts& facts);
Verdict unplaced_containers(const Facts& facts);

Verdict container_refused(const Facts& facts);
Verdict away_from_device(const Facts& facts);
// `id` is one of those in `Dependents`.
Verdict broken_by_placement(const Facts& facts, std::string_view id);
Verdict migration_unfinished(const Facts& facts);

Verdict intruder(const Facts& facts);
Verdict irq_on_pinned_cpu(const Facts& facts);
Verdict inherited_affinity(const Facts& facts);

Verdict boot_argument_ignored(const Facts& facts);
Verdict boot_argument_pending(const Facts& facts);
Verdict clock_source(const Facts& facts);

Verdict throttled_exclusive(const Facts& facts);
Verdict host_outweighed(const Facts& facts);

// The percentage of time for which a cgroup may wait for memory.
inline constexpr double kHighMemoryPressure = 10;

Verdict near_limit(const Facts& facts);

Verdict host_short_of_memory(const Facts& facts);
Verdict reservation_exceeded(const Facts& facts);
Verdict host_short_of_pids(const Facts& facts);
Verdict reserved_overloaded(const Facts& facts);
Verdict no_memory_eviction(const Facts& facts);

Verdict code_outside_floor(const Facts& facts);

}  // namespace coreward::checks
