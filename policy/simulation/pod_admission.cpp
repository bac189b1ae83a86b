#include "policy/simulation/pod_admission.h"

#include <algorithm>

#include <fmt/core.h>

#include "policy/advice/sizing.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

std::string full_name_of(const PodSpec& pod) { return printable(pod.namespace_name + "/" + pod.name); }

bool keeps_away(const PodSpec& owner, const PodSpec& other) {
  const auto& labels = other.constraints->labels;
  const auto is_met = [&](const LabelRequirement& requirement) {
    const auto label = labels.find(requirement.key);
    const bool is_there = label != labels.end() && (!requirement.values || requirement.values->contains(label->second));
    return is_there != requirement.is_negated;
  };
  return std::ranges::any_of(owner.constraints->anti_affinities, [&](const AntiAffinity& term) {
    return (!term.namespaces || term.namespaces->contains(other.namespace_name)) &&
           std::ranges::all_of(term.labels, is_met);
  });
}

// Nothing if the memory of a node is unknown.
std::optional<std::int64_t> memory_of_largest_node(const Machine& machine, const ReservedMemory& reserved) {
  std::int64_t largest = 0;
  for (const NumaNode& node : machine.nodes) {
    if (!node.memory_bytes) return std::nullopt;
    auto bytes = static_cast<std::int64_t>(*node.memory_bytes);
    if (reserved.contains(node.id) && reserved.at(node.id).contains("memory"))
      bytes -= reserved.at(node.id).at("memory").value();
    largest = std::max(largest, bytes);
  }
  return largest;
}

}  // namespace

// To the kubelet every thread is a core:
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/nodestatus/setters.go
PodAdmission::PodAdmission(const Machine& machine, const std::optional<KubeletSettings>& kubelet,
                           const PodLimits& limits, bool has_static_policy)
    : has_kubelet_(kubelet.has_value()),
      has_static_policy_(has_static_policy),
      most_pods_(static_cast<std::size_t>(limits.max_pods.value_or(kDefaultMaxPods))),
      most_pods_key_("maxPods") {
  const auto by_cores = static_cast<std::size_t>(limits.pods_per_core.value_or(0) * machine.online.size());
  if (by_cores > 0 && by_cores < most_pods_) {
    most_pods_ = by_cores;
    most_pods_key_ = "podsPerCore";
  }
  if (!kubelet || !kubelet->static_memory_policy.value || machine.nodes.size() < 2) return;
  pins_memory_ = true;
  scope_ = kubelet->topology_scope.value;
  if (kubelet->topology_policy.value == TopologyPolicy::kSingleNumaNode)
    largest_numa_node_ = memory_of_largest_node(machine, kubelet->reserved_memory.value);
}

Granted<void> PodAdmission::check(const PodSpec& pod) const {
  const PodConstraints& constraints = *pod.constraints;
  if (constraints.forbidden) return admission_error("Forbidden", *constraints.forbidden);
  if (constraints.is_for_windows) return admission_error("PodOSNotSupported", "it asks for a node that runs Windows");
  if (constraints.needs_static_policy && !has_static_policy_) {
    return admission_error("NodeAffinity",
                           "KubeVirt gives dedicated CPUs only on a node whose kubelet has the static policy",
                           "keep that policy on this node, and simulate it with --as kubelet");
  }
  if (has_kubelet_ && pods_.size() >= most_pods_) {
    return admission_error(
        "OutOfpods", fmt::format("the kubelet admits at most {}, by {}", counted(most_pods_, "pod"), most_pods_key_),
        "raise the kubelet's " + most_pods_key_);
  }
  TRY(check_memory_of_one_node(pod));
  TRY(check_host_ports(pod));
  return check_anti_affinity(pod);
}

// The memory manager passes over a pod that is not Guaranteed, or has pod-level resources.
Granted<void> PodAdmission::check_memory_of_one_node(const PodSpec& pod) const {
  if (!largest_numa_node_ || !pod.guaranteed || pod.pod_level) return {};
  std::int64_t needed =
      scope_ == TopologyScope::kPod ? pod.request(&ContainerSpec::memory_bytes) - pod.overhead.memory_bytes : 0;
  for (const ContainerSpec& container : pod.containers) needed = std::max(needed, container.memory_bytes);
  if (needed <= *largest_numa_node_) return {};
  return admission_error("TopologyAffinityError",
                         fmt::format("it needs {} of memory on one NUMA node, and the largest has at most {} for pods",
                                     human_bytes(static_cast<std::uint64_t>(needed)),
                                     human_bytes(static_cast<std::uint64_t>(*largest_numa_node_))));
}

Granted<void> PodAdmission::check_host_ports(const PodSpec& pod) const {
  for (const HostPort& wanted : pod.constraints->host_ports) {
    const auto holders = host_ports_.find(wanted.port);
    if (holders == host_ports_.end()) continue;
    for (const auto& [holder, address] : holders->second) {
      if (address.empty() || wanted.address.empty() || address == wanted.address) {
        return admission_error(
            "NodePorts", fmt::format("{} has the host port {} already", full_name_of(*holder), printable(wanted.port)),
            "give it another hostPort");
      }
    }
  }
  return {};
}

// The scheduler also honours the terms of the pods that are there already.
Granted<void> PodAdmission::check_anti_affinity(const PodSpec& pod) const {
  for (const PodSpec* other : pod.constraints->anti_affinities.empty() ? with_anti_affinity_ : pods_) {
    if (keeps_away(pod, *other) || keeps_away(*other, pod)) {
      return admission_error("InterPodAffinity", fmt::format("a required podAntiAffinity keeps it off the node of {}",
                                                             full_name_of(*other)));
    }
  }
  return {};
}

void PodAdmission::add(const PodSpec& pod) {
  pods_.push_back(&pod);
  if (!pod.constraints->anti_affinities.empty()) with_anti_affinity_.push_back(&pod);
  for (const HostPort& held : pod.constraints->host_ports) host_ports_[held.port].emplace_back(&pod, held.address);
}

void PodAdmission::remove(const PodSpec& pod) {
  std::erase(pods_, &pod);
  std::erase(with_anti_affinity_, &pod);
  for (const HostPort& held : pod.constraints->host_ports)
    std::erase_if(host_ports_[held.port], [&](const auto& holder) { return holder.first == &pod; });
}

Diagnostics PodAdmission::warnings() const {
  Diagnostics warnings;
  if (pods_.size() > most_pods_) {
    warnings.push_back({"not-checked", fmt::format("no kubelet's maxPods is known, and its default admits only {} of "
                                                   "these {} pods",
                                                   most_pods_, pods_.size())});
  }
  if (pins_memory_ && std::ranges::count_if(pods_, &PodSpec::guaranteed) > 0) {
    warnings.push_back({"not-checked",
                        "the memory manager's choice of NUMA nodes is not simulated, so a Guaranteed pod may get other "
                        "CPUs than shown, or find too little memory or huge pages left on one node"});
  }
  return warnings;
}

}  // namespace coreward
