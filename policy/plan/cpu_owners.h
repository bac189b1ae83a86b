#pragma once

#include <map>
#include <string>
#include <utility>

#include "policy/plan/container_plan.h"

namespace coreward {

// Who owns which CPU, whether by our ledger or by the kubelet's static policy.
struct CpuOwners {
  CpuSet exclusive{};  // with those that a pod holds for a container that does not run
  std::map<std::pair<std::string, std::string>, CpuSet> containers{};  // by the pod's uid and the container's name

  static CpuOwners of(const Placement& placement) {
    CpuOwners owners{.exclusive = placement.exclusive()};
    for (const auto& [uid, pod] : placement.pods) {
      for (const auto& [id, container] : pod.running) {
        if (!container.own().empty()) owners.containers[{uid, container.facts.name}] = container.own();
      }
    }
    return owners;
  }
  bool operator==(const CpuOwners&) const = default;
};

}  // namespace coreward
