#include "policy/simulation/static_policy.h"

#include <fmt/core.h>

namespace coreward {
namespace {

int count_for(const PodSpec& pod, const ContainerSpec& container) {
  return exclusive_count(pod.guaranteed && !pod.pod_level, container.cpu_milli);
}

int exclusive_peak(PodSpec pod) {
  for (ContainerSpec& container : pod.containers) container.cpu_milli = std::int64_t{count_for(pod, container)} * 1000;
  pod.pod_level.reset();
  pod.overhead = {};
  return static_cast<int>(std::min<std::int64_t>(pod.request(&ContainerSpec::cpu_milli) / 1000, kMaxCpus + 1));
}

}  // namespace

StaticPolicy::StaticPolicy(const Machine& machine, CpuSet reserved, AllocationRules rules)
    : topology_(machine, View::kKubelet), reserved_(std::move(reserved)), rules_(rules), default_set_(machine.online) {
  if (rules.options.strict_cpu_reservation) default_set_ -= reserved_;
}

Granted<std::vector<CpuSet>> StaticPolicy::admit(const PodSpec& pod) {
  CpuSet default_set = default_set_;
  Granted<CpuSet> aligned = topology_.cpus();
  if (const int peak = exclusive_peak(pod); peak > 0 && rules_.scope == TopologyScope::kPod) {
    aligned = choose_nodes(topology_, rules_.policy, {default_set - reserved_, peak});
  }

  // An init container's CPUs merely join the free ones. Those that no later container happens to take are lost.
  CpuSet reusable;
  std::vector<CpuSet> assigned;
  for (const ContainerSpec& container : pod.containers) {
    const int count = count_for(pod, container);
    assigned.emplace_back();
    if (count == 0) continue;
    const auto refused = [&](Refusal refusal) {
      refusal.detail = fmt::format("container {}: {}", container.name, refusal.detail);
      return tl::unexpected(std::move(refusal));
    };
    const CpuSet available = (default_set - reserved_) | reusable;
    if (rules_.scope == TopologyScope::kContainer)
      aligned = choose_nodes(topology_, rules_.policy, {available, count, reusable});
    if (!aligned) return refused(aligned.error());
    if (rules_.options.full_pcpus_only) {
      if (const Granted<void> whole = check_whole_cores(topology_, default_set, reserved_, count); !whole)
        return refused(whole.error());
    }
    const std::optional<CpuSet> picked = pick_aligned(topology_, available, *aligned, count, rules_.options);
    if (!picked)
      return refused({"UnexpectedAdmissionError",
                      fmt::format("it needs {} exclusive CPUs, and {} are free", count, available.size())});
    default_set -= *picked;
    reusable = container.kind == ContainerSpec::Kind::kInit ? reusable | *picked : reusable - *picked;
    assigned.back() = *picked;
  }
  default_set_ = default_set;
  return assigned;
}

}  // namespace coreward
