#include "policy/placement/placement_rules.h"

namespace coreward {

PlacementRules make_placement_rules(const Machine& machine, Pools pools, const Settings& settings) {
  pools.shared -= pools.of_daemons;
  pools.isolated -= pools.of_daemons;
  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  const PodSettings& pods = settings.own.pods;
  return {.topology = PickTopology(machine, View::kActual),
          .pools = pools,
          .allocation = {.options = settings.cpu_options(),
                         .policy = kubelet.topology_policy.value,
                         .scope = kubelet.topology_scope.value},
          .init_cpus = pods.init_cpus ? pods.init_cpus->value : InitCpus::kRepack,
          .offered = settings.own.isolated.offers() ? pools.isolated : CpuSet(),
          .exclusive_isolated = settings.own.isolated.is_exclusive() ? pools.isolated : CpuSet(),
          .alignment = settings.alignment()};
}

}  // namespace coreward
