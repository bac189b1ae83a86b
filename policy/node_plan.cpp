#include "policy/node_plan.h"

#include <array>

namespace coreward {

std::string_view name_of(Role role) {
  constexpr std::array kNames{"pods", "kube-reserved", "system-reserved", "pinned"};
  return kNames.at(static_cast<std::size_t>(role));
}

const Want* CgroupPlan::find(Limit limit) const {
  for (const Want& want : wants) {
    if (want.limit == limit) return &want;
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
