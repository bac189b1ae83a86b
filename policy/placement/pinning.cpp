#include "policy/placement/pinning.h"

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

Reason not_guaranteed(const PinningCase& container) {
  const std::string cause = container.qos == QosClass::kBestEffort ? "since no container has a request or a limit"
                            : container.spoiler.empty() ? "and the node does not show which container is the cause"
                                                        : "since " + container.spoiler;
  return {.id = "not-guaranteed",
          .why = fmt::format("the pod's QoS class is {} and not Guaranteed, {}", name_of(container.qos), cause),
          .remedy = container.has_pod_level
                        ? "remove spec.resources, and give each container CPU and memory limits that equal its requests"
                        : "give each container, init containers too, CPU and memory limits that equal its requests"};
}

std::optional<Reason> obstacle_in_pod(const PinningCase& container) {
  constexpr const char* kMoveResources = "remove spec.resources, and set the resources of each container instead";
  if (container.pinner == Pinner::kStaticPolicy && container.has_pod_level)
    return Reason{"pod-level-resources", "the static policy passes over a pod that has pod-level resources",
                  kMoveResources};
  if (container.qos != QosClass::kGuaranteed) return not_guaranteed(container);
  if (container.has_pod_level && container.cpu_milli == 0)
    return Reason{"pod-level-resources",
                  "it has no CPU request of its own, and the pod-level resources leave it no whole CPUs",
                  kMoveResources};
  const std::int64_t milli = container.cpu_milli.value_or(0);
  if (milli % 1000 == 0) return std::nullopt;
  return Reason{"fractional-request",
                fmt::format("it requests {}m, which is fractional, and only whole CPUs are exclusive", milli),
                fmt::format("set its CPU request and limit to a whole number, such as {}", milli / 1000 + 1)};
}

}  // namespace

std::string missing_limits(bool lacks_cpu, bool lacks_memory) {
  if (lacks_cpu) return lacks_memory ? "has no CPU limit and no memory limit" : "has no CPU limit";
  return lacks_memory ? "has no memory limit" : "";
}

std::string qos_fault(const RequestAndLimit& cpu, const RequestAndLimit& memory) {
  std::string missing = missing_limits(cpu.limit <= Quantity(), memory.limit <= Quantity());
  if (!missing.empty()) return missing;
  if (!cpu.is_guaranteed())
    return fmt::format("requests {}m of CPU, with a limit of {}m", cpu.requested().milli_value(),
                       cpu.limit->milli_value());
  if (memory.is_guaranteed()) return "";
  const auto bytes = [](const Quantity& amount) { return human_bytes(static_cast<std::uint64_t>(amount.value())); };
  return fmt::format("requests {} of memory, with a limit of {}", bytes(memory.requested()), bytes(*memory.limit));
}

const char* name_of(QosClass qos) {
  return qos == QosClass::kGuaranteed ? "Guaranteed" : qos == QosClass::kBurstable ? "Burstable" : "BestEffort";
}

std::optional<Reason> why_not_pinned(const PinningCase& container) {
  if (container.pinner == Pinner::kPlacement && container.is_infrastructure)
    return Reason{
        "infrastructure-pod", "it is an infrastructure pod, and those stay on the reserved CPUs",
        "give it a namespace and labels that the table [pods] of coreward.toml does not count as infrastructure"};
  std::optional<Reason> obstacle = obstacle_in_pod(container);
  if (obstacle && container.is_virtual_machine)
    obstacle->remedy = "set dedicatedCpuPlacement: true under its domain.cpu";
  if (container.pinner != Pinner::kNobody) return obstacle;
  Reason reason{"no-cpu-policy", "nothing pins containers here: the kubelet's CPU policy is none, and placement is off",
                "run `coreward migrate --to placement`, or `coreward migrate --to static` for the static policy"};
  if (!obstacle) return reason;
  reason.why += ". Besides, " + obstacle->why;
  reason.remedy += "; and " + obstacle->remedy;
  return reason;
}

}  // namespace coreward
