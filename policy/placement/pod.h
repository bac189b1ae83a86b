#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "policy/settings.h"
#include "topology/base/text.h"

namespace coreward {

// What placement needs to know of a pod.
struct PodFacts {
  std::string uid;
  std::string namespace_name;
  std::string name;
  bool guaranteed = false;
  bool infrastructure = false;
  std::int64_t request_milli = 0;  // what the scheduler counts; 0 if unknown

  bool operator==(const PodFacts&) const = default;
};

// "namespace/pod/container", printable.
inline std::string container_label(const std::string& namespace_name, const std::string& pod,
                                   const std::string& container) {
  return printable(namespace_name + "/" + pod + "/" + container);
}
inline std::string container_label(const PodFacts& pod, const std::string& container) {
  return container_label(pod.namespace_name, pod.name, container);
}

enum class Pool { kReserved, kShared, kExclusive, kIsolated };

std::string_view name_of(Pool pool);

using Labels = std::map<std::string, std::string, std::less<>>;

// A pod asks for OpenShift's management CPUs with this annotation. Its value does not matter.
inline constexpr std::string_view kManagementAnnotation = "target.workload.openshift.io/management";

// The namespaces whose pods StarlingX's patched kubelet runs on the reserved CPUs.
inline constexpr std::array kDefaultInfraNamespaces{
    "kube-system",  "armada",    "cert-manager",  "platform-deployment-manager", "portieris", "vault",
    "notification", "flux-helm", "metrics-server"};

// The parts of a pod's metadata that can make it an infrastructure pod, or ask for tuning.
struct PodMarks {
  Labels labels;
  bool management = false;  // it has kManagementAnnotation
  Labels tuning{};          // its annotations that ask CRI-O to tune CPUs

  bool operator==(const PodMarks&) const = default;
};

// Each of `patterns` is a name, which may end in "*".
bool is_in_namespaces(const MaybeSetting<std::vector<std::string>>& patterns, std::string_view namespace_name);
bool is_infrastructure(const PodSettings& settings, std::string_view namespace_name, const PodMarks& marks);

// How many CPUs of its own the static policy gives a container with this request; 0 for one that shares.
int exclusive_count(bool guaranteed, std::int64_t request_milli);

}  // namespace coreward
