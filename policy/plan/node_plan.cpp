#include "policy/plan/node_plan.h"

#include <array>

namespace coreward {

std::string_view name_of(Role role) {
  constexpr std::array kNames{"pods", "kube-reserved", "system-reserved", "pinned"};
  return kNames.at(static_cast<std::size_t>(role));
}

const WantedValue* CgroupPlan::find(Attribute limit) const {
  for (const WantedValue& want : wants) {
    if (want.attribute == limit) return &want;
  }
  return nullptr;
}

const CgroupPlan* NodePlan::find(std::string_view path) const {
  for (const CgroupPlan& cgroup : cgroups) {
    if (cgroup.name.path == path) return &cgroup;
  }
  return nullptr;
}

}  // namespace coreward
