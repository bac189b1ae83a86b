#include "policy/migration/carry_over.h"

namespace coreward {
namespace {

constexpr const char* kMigrationOrigin = "coreward migrate";

// The kubelet refuses a list of CPUs beside a reserved cgroup.
bool takes_a_list(const KubeletSettings& kubelet) {
  return !kubelet.kube_reserved.cgroup && !kubelet.system_reserved.cgroup;
}

CpuOptions either_of(const CpuOptions& a, const CpuOptions& b) {
  return {.full_pcpus_only = a.full_pcpus_only || b.full_pcpus_only,
          .distribute_across_numa = a.distribute_across_numa || b.distribute_across_numa,
          .distribute_across_cores = a.distribute_across_cores || b.distribute_across_cores,
          .align_by_uncore_cache = a.align_by_uncore_cache || b.align_by_uncore_cache,
          .align_by_socket = a.align_by_socket || b.align_by_socket,
          .strict_cpu_reservation = a.strict_cpu_reservation || b.strict_cpu_reservation};
}

void to_placement(OwnSettings& own, KubeletSettings& kubelet, const CpuPools& pools) {
  const bool was_static = kubelet.static_policy.value;
  own.pods.placement = {true, kMigrationOrigin};
  const CpuOptions ours = own.pods.options ? own.pods.options->value : CpuOptions();
  const CpuOptions both = either_of(ours, kubelet.cpu_options.value);
  if (both != ours) own.pods.options = {both, kMigrationOrigin};
  const bool hands_out_isolated = was_static && !pools.kubelet_reserved.includes(pools.isolated);
  if (hands_out_isolated && !own.isolated.exclusive && !own.isolated.offers())
    own.isolated.exclusive = {true, kMigrationOrigin};
  if (!takes_a_list(kubelet) && pools.from_kubelet && !pools.reserved.empty())
    own.reserved_cpus = {pools.reserved, kMigrationOrigin};
  kubelet.static_policy = {false, kMigrationOrigin};
  kubelet.cpu_options = {{}, kMigrationOrigin};
}

void to_static(OwnSettings& own, KubeletSettings& kubelet) {
  if (own.pods.options && !kubelet.static_policy.value) kubelet.cpu_options = *own.pods.options;
  kubelet.static_policy = {true, kMigrationOrigin};
  for (MaybeSetting<bool>* flag : {&own.pods.placement, &own.isolated.exclusive, &own.isolated.offer}) {
    if (*flag && (*flag)->value) *flag = {false, kMigrationOrigin};
  }
}

}  // namespace

Settings carried_over(Settings settings, const CpuPools& pools, MigrationTarget to) {
  OwnSettings& own = settings.own;
  KubeletSettings& kubelet = *settings.kubelet;
  const bool stays_static = kubelet.static_policy.value && to == MigrationTarget::kStatic;
  if (to == MigrationTarget::kPlacement) to_placement(own, kubelet, pools);
  // The scheduler counts every CPU that is not on this list, and the static policy hands those out.
  const CpuSet list = pools.reserved | (own.isolated.is_exclusive() ? CpuSet() : pools.isolated);
  if (!stays_static && takes_a_list(kubelet) && !pools.reserved.empty() &&
      (!kubelet.reserved_cpus || kubelet.reserved_cpus->value != list))
    kubelet.reserved_cpus = {list, kMigrationOrigin};
  if (to == MigrationTarget::kStatic) to_static(own, kubelet);
  return settings;
}

}  // namespace coreward
