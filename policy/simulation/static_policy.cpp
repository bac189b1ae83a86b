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

tl::unexpected<Refusal> refused_container(const ContainerSpec& container, Refusal refusal) {
  refusal.detail = fmt::format("container {}: {}", container.name, refusal.detail);
  return tl::unexpected(std::move(refusal));
}

StaticPolicy::StaticPolicy(const Machine& machine, CpuSet reserved, AllocationRules rules)
    : topology_(machine, View::kKubelet), reserved_(std::move(reserved)), rules_(rules), default_set_(machine.online) {
  if (rules.options.strict_cpu_reservation) default_set_ -= reserved_;
}

Granted<void> StaticPolicy::admit(const PodSpec& pod, PlacedPod& placed) {
  CpuSet default_set = default_set_;
  Granted<CpuSet> aligned = topology_.cpus();
  if (const int peak = exclusive_peak(pod); peak > 0 && rules_.scope == TopologyScope::kPod) {
    aligned = choose_nodes(
        topology_, rules_.policy,
        {.available = default_set - reserved_, .count = peak, .by_socket = rules_.options.align_by_socket});
  }

  // The kubelet lets later containers reuse an init container's CPUs but does not prefer them, so the rest leak.
  CpuSet reusable;
  for (const ContainerSpec& container : pod.containers) {
    const int count = count_for(pod, container);
    placed.containers.push_back({.name = container.name, .pool = count == 0 ? Pool::kShared : Pool::kExclusive});
    if (count == 0) continue;
    const CpuSet available = (default_set - reserved_) | reusable;
    const auto refuse = [&](const Refusal& refusal) {
      return refused_container(container, with_free_cpus(refusal, topology_, available));
    };
    if (rules_.scope == TopologyScope::kContainer)
      aligned = choose_nodes(
          topology_, rules_.policy,
          {.available = available, .count = count, .required = reusable, .by_socket = rules_.options.align_by_socket});
    if (!aligned) return refuse(aligned.error());
    if (rules_.options.full_pcpus_only) {
      if (const Granted<void> whole = check_whole_cores(topology_, default_set, reserved_, count); !whole)
        return refuse(whole.error());
    }
    const std::optional<CpuSet> picked = pick_aligned(topology_, available, *aligned, count, rules_.options);
    if (!picked) return refuse(too_few_cpus("UnexpectedAdmissionError", count, available.size()).value());
    default_set -= *picked;
    reusable = container.kind == ContainerSpec::Kind::kInit ? reusable | *picked : reusable - *picked;
    placed.containers.back().cpus = *picked;
    placed.holds |= *picked;
  }
  default_set_ = default_set;
  return {};
}

}  // namespace coreward
