#include "policy/plan/node_plan.h"

#include <algorithm>
#include <array>

namespace coreward {
namespace {

constexpr std::array kRoleNames{"pods", "kube-reserved", "system-reserved", "pinned", "pod", "container"};

}  // namespace

std::string_view name_of(Role role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

std::optional<Role> role_named(std::string_view name) {
  const auto* const found = std::find(kRoleNames.begin(), kRoleNames.end(), name);
  return found == kRoleNames.end() ? std::nullopt : std::optional(static_cast<Role>(found - kRoleNames.begin()));
}

WantedValue wanted_in(const AttributeFile& file, AttributeValue value, std::string reason) {
  return {.attribute = file.attribute, .value = std::move(value), .reason = std::move(reason), .file = &file};
}

const WantedValue* CgroupPlan::find(Attribute attribute) const {
  const auto found = std::ranges::find(wants, attribute, &WantedValue::attribute);
  return found == wants.end() ? nullptr : &*found;
}

bool CgroupPlan::is_planned() const {
  return kubelet_needs || std::ranges::any_of(wants, [](const auto& want) { return !want.restoring; });
}

bool CgroupPlan::pins_host() const {
  const WantedValue* cpus = find(Attribute::kCpus);
  return role != Role::kPods && !is_workload(role) && cpus != nullptr && !cpus->restoring && !cpus->pending &&
         cpus->held_because.empty();
}

const CgroupPlan* NodePlan::find(std::string_view path) const {
  const auto found = std::ranges::find_if(cgroups, [&](const CgroupPlan& cgroup) { return cgroup.name.path == path; });
  return found == cgroups.end() ? nullptr : &*found;
}

}  // namespace coreward
