#include "policy/plan/plan.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

namespace coreward {
namespace {

constexpr std::array kRoleNames{"pods", "kube-reserved", "system-reserved", "pinned", "host",
                                "qos",  "pod",           "container"};

}  // namespace

std::string_view name_of(Role role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

std::optional<Role> role_named(std::string_view name) {
  const auto* const found = std::find(kRoleNames.begin(), kRoleNames.end(), name);
  return found == kRoleNames.end() ? std::nullopt : std::optional(static_cast<Role>(found - kRoleNames.begin()));
}

std::string Unmoved::str() const {
  constexpr std::size_t kMostNames = 8;
  const std::span shown(names.data(), std::min(names.size(), kMostNames));
  const std::string more = shown.size() < names.size() ? fmt::format(" and {} more", names.size() - shown.size()) : "";
  return fmt::format("{}{}: {}", fmt::join(shown, ", "), more, reason);
}

std::string QuietCpus::headline() const {
  if (!owners_are_known) return "Quiet CPUs: unknown" + (cpus.empty() ? "" : ", but for the isolated " + cpus.str());
  return fmt::format("Quiet CPUs: {}; housekeeping CPUs: {}", cpus.shown(), housekeeping.shown());
}

const Cgroup* Plan::cgroup(std::string_view path) const {
  const auto found = std::ranges::find_if(cgroups, [&](const Cgroup& one) { return one.name.path == path; });
  return found == cgroups.end() ? nullptr : &*found;
}

const Desired* Plan::find(Kind kind, std::string_view subject) const {
  const auto found = std::ranges::find_if(desired, [&](const Desired& one) {
    return one.kind() == kind && one.resource.subject == subject && !one.restoring;
  });
  return found == desired.end() ? nullptr : &*found;
}

Desired* Plan::find(Kind kind, std::string_view subject) {
  const Desired* const found = std::as_const(*this).find(kind, subject);
  return found == nullptr ? nullptr : desired.data() + (found - desired.data());
}

std::optional<CpuSet> Plan::pods_cpuset() const {
  const Desired* const pods = pods_cgroup ? find(Kind::kCpus, pods_cgroup->path) : nullptr;
  return pods != nullptr ? std::optional(pods->cpus()) : std::nullopt;
}

std::vector<const Desired*> Plan::values_of(std::string_view path) const {
  std::vector<const Desired*> values;
  for (const Desired& one : desired) {
    if (one.resource.subject == path && !one.restoring && row(one).via == Via::kCgroupFile) values.push_back(&one);
  }
  std::ranges::sort(values, {}, &Desired::kind);
  return values;
}

void Plan::add(Cgroup cgroup, std::vector<Desired> values) {
  for (Desired& value : values) desired.emplace_back(std::move(value)).resource.subject = cgroup.name.path;
  (is_placed(cgroup.role) ? other_cgroups : cgroups).push_back(std::move(cgroup));
}

bool Plan::drop(Kind kind, const std::string& subject) {
  const Resource resource{kind, subject};
  return std::erase_if(desired, [&](const Desired& one) { return one.resource == resource; }) > 0;
}

void Plan::drop_unused_cgroups() {
  std::erase_if(cgroups, [&](const Cgroup& one) { return !one.kubelet_needs && values_of(one.name.path).empty(); });
}

}  // namespace coreward
