#include "policy/node/partition_candidates.h"

#include <algorithm>

namespace coreward {
namespace {

// While the owners are unknown a partition stays, for as long as its container has just those CPUs.
void add_unknown_owners(ExclusiveCgroups& cgroups, const QuietInputs& quiet, const UndoLog& log,
                        const Placement* known) {
  std::set<std::string_view> known_paths;
  if (known != nullptr) {
    for (const auto& [id, container] : known->containers) known_paths.insert(container.path);
  }
  for (const auto& [pod, members] : quiet.partitions->pods) {
    for (const auto& [path, member] : members) {
      const auto listed = quiet.values.find({Kind::kExclusiveCpus, path});
      const bool stays = log.find({Kind::kPartition, path}) != nullptr && !known_paths.contains(path) &&
                         listed != quiet.values.end() && listed->second.value_or(std::nullopt) == Value(member.cpus);
      if (stays) cgroups.push_back({path, member.cpus, printable(file_name_of(path))});
    }
  }
}

// A kubelet that has lost its state may give the pod's other containers any CPU, also while we are away. It gives an
// init container's CPUs to the next one, and without systemd CRI-O keeps the cgroup of a container that has ended.
bool has_no_sibling(const std::map<std::string, PodMember>& pod, const std::string& cgroup) {
  const auto has_cpuset = [](const auto& entry) { return !entry.second.cpus.empty(); };
  return std::ranges::count_if(pod, has_cpuset) == 1 && (cgroup.ends_with(".scope") || !conmon_beside(cgroup));
}

// The kubelet's file names no cgroup. A container is the one of its pod that has just those CPUs, so it has no
// partition while the kubelet is about to give it others.
ExclusiveCgroups of_static_policy(const Inputs& inputs, const QuietInputs& quiet, const CpuOwners& owners,
                                  const CpuSet& of_every_service) {
  const PartitionInputs& seen = *quiet.partitions;
  const auto asks_for_one = [&](const std::string& cgroup) {
    return quiet.tuning && std::ranges::any_of(quiet.tuning->containers, [&](const TunedContainer& one) {
             return one.cgroup == cgroup && one.request.asks_for_isolation();
           });
  };
  ExclusiveCgroups cgroups;
  for (const CgroupName& pods : possible_pods_cgroups(inputs)) {
    for (const auto& [owner, cpus] : owners.containers) {
      const auto pod = seen.pods.find(guaranteed_pod_path(pods, owner.first));
      if (pod == seen.pods.end()) continue;
      for (const auto& [path, member] : pod->second) {
        const bool is_safe = inputs.partitions.withstands_siblings() || has_no_sibling(pod->second, path);
        if (member.cpus == cpus && !cpus.intersects(of_every_service) && (is_safe || asks_for_one(path)))
          cgroups.push_back({path, cpus, printable("a container of the pod " + owner.first)});
      }
    }
  }
  return cgroups;
}

}  // namespace

PartitionCandidates partition_candidates(const Inputs& inputs, const Plan& plan, const UndoLog& log) {
  if (!inputs.quiet) return {};
  const QuietInputs& quiet = *inputs.quiet;
  PartitionCandidates candidates{.only_on_request = !plan.makes_partitions};
  if (!quiet.partitions || (quiet.partitions->pods.empty() && !log.has_partitions())) return candidates;
  ExclusiveCgroups& cgroups = *candidates.cgroups;
  if (plan.places_containers) {
    const Placement* const placed = inputs.placed();
    if (inputs.placement && *inputs.placement && (*inputs.placement)->has_other_placer) return candidates;
    if (placed != nullptr) cgroups = placed->exclusive_cgroups();
    // Saved state may lack the last containers, until the runtime has listed them.
    if (!inputs.is_service || placed == nullptr || !placed->inactive.empty())
      add_unknown_owners(cgroups, quiet, log, placed);
    return candidates;
  }
  if (!plan.has_static_policy && plan.restores_unlisted) return candidates;
  if (!inputs.checkpoint) return {.cgroups = Failure(inputs.checkpoint.error())};
  const std::optional<CpuCheckpoint>& saved = *inputs.checkpoint;
  if (saved && saved->is_static == true) {
    if (!inputs.settings.own.quiet.is_enabled()) return candidates;
    // The kubelet hands out the CPUs of pinned daemons too.
    if (!inputs.units) return {.cgroups = Failure(inputs.units.error())};
    const CpuSet& affinity = inputs.units->of_every_service;
    cgroups =
        of_static_policy(inputs, quiet, saved->owners, affinity.intersects(plan.pools.reserved) ? CpuSet() : affinity);
    // Without NRI nothing tells for which containers CRI-O is about to make one.
    const Result<bool> crio_may = inputs.partitions.crio_may_make_some();
    if (!crio_may) return {.cgroups = Failure(crio_may.error())};
    candidates.only_on_request = candidates.only_on_request || *crio_may;
  } else if (!plan.has_static_policy) {
    add_unknown_owners(cgroups, quiet, log, nullptr);
  }
  return candidates;
}

}  // namespace coreward
