#include "policy/cgroup_name.h"

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/format.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

using Components = std::vector<std::string>;

constexpr std::size_t kLongestComponent = 255;
constexpr std::size_t kLongestPath = 1024;
constexpr std::string_view kSlice = ".slice";

Failure bad_name(std::string_view name, std::string_view cause) {
  return bad_input(fmt::format("{} {}", in_quotes(name), cause));
}

// A directory cannot take the name of one of the kernel's files, and systemd would escape it.
bool is_kernel_file_name(std::string_view component) {
  constexpr std::array kWhole{"tasks", "notify_on_release", "release_agent"};
  constexpr std::array kPrefixes{"cgroup", "cpu",     "cpuacct", "cpuset", "memory",
                                 "pids",   "hugetlb", "io",      "blkio",  "devices"};
  const std::size_t dot = component.find('.');
  if (dot == std::string_view::npos) return is_among(kWhole, component);
  return is_among(kPrefixes, component.substr(0, dot));
}

Result<Components> components_of(std::string_view name) {
  if (printable(name) != name) return bad_name(name, "has a control character; remove it");
  if (name.size() > kLongestPath)
    return bad_name(name, fmt::format("is too long; the limit is {} bytes", kLongestPath));
  Components components;
  for (const std::string_view component : split(name, '/')) {
    if (component == "..") return bad_name(name, R"(could escape the cgroup hierarchy; write the path without "..")");
    if (!component.empty() && component != ".") components.emplace_back(component);
  }
  return components;
}

Result<Components> components_below_root(std::string_view name) {
  Components components = TRY(components_of(name));
  if (components.empty()) return bad_name(name, "is the root cgroup, which takes no limits; name one below it");
  return components;
}

Result<std::string> checked_path(const Components& components) {
  for (const std::string& component : components) {
    if (component.size() > kLongestComponent) {
      return bad_name(component, fmt::format("is too long for a cgroup; the limit is {} bytes", kLongestComponent));
    }
    if (is_kernel_file_name(component))
      return bad_name(component, "clashes with the kernel's own files in a cgroup; choose another name");
  }
  return fmt::format("/{}", fmt::join(components, "/"));
}

Result<void> check_unit_name(std::string_view unit, std::string_view punctuation) {
  const auto allowed = [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || has_part(punctuation, c);
  };
  if (std::ranges::all_of(unit, allowed) && !unit.starts_with('_') && !unit.starts_with('.')) return {};
  return bad_name(
      unit, "is not a name that systemd can use; start with a letter, and use only letters, digits, \"_\" and \"-\"");
}

// Each dash in a slice's name is a level: a-b.slice lives in a.slice.
Result<CgroupName> slice_named(std::string_view stem) {
  const std::string unit = fmt::format("{}{}", stem, kSlice);
  TRY(check_unit_name(unit, ":_.-\\"));
  Components levels;
  std::size_t end = 0;
  for (const std::string_view part : split(stem, '-')) {
    if (part.empty())
      return bad_name(unit,
                      "is not a name that systemd can use: a dash means a level, so it needs a word on each side");
    end += part.size();
    levels.push_back(fmt::format("{}{}", stem.substr(0, end++), kSlice));
  }
  return CgroupName{TRY(checked_path(levels)), unit};
}

Result<CgroupName> slice_for(std::string_view component) {
  if (component.ends_with(kSlice)) component.remove_suffix(kSlice.size());
  return slice_named(component);
}

bool is_service_or_scope(std::string_view component) {
  return component.ends_with(".service") || component.ends_with(".scope");
}

// The unit that the last component names. A path of several components must be where systemd keeps that unit.
Result<CgroupName> unit_at(const Components& components) {
  const std::string& last = components.back();
  CgroupName name;
  if (is_service_or_scope(last)) {
    TRY(check_unit_name(last, ":_.-\\@"));
    std::string slice = last == "init.scope" ? "" : "/system.slice";
    if (components.size() > 1) slice = TRY(slice_for(components[components.size() - 2])).path;
    name = {slice + "/" + last, last};
  } else {
    name = TRY(slice_for(last));
  }
  const std::string given = TRY(checked_path(components));
  if (components.size() > 1 && given != name.path) {
    return bad_name(given, fmt::format("is not where systemd keeps {}; write {}", name.unit, in_quotes(name.path)));
  }
  return name;
}

Result<CgroupName> cgroup_at_path(const Components& components, Naming naming) {
  const std::string path = TRY(checked_path(components));
  const Result<CgroupName> unit = unit_at(components);
  if (naming.systemd_is_init && unit && unit->path == path) return *unit;
  return CgroupName{path, ""};
}

CgroupName child_of(const CgroupName& parent, const std::string& name) {
  if (!parent.is_slice()) return {parent.path + "/" + name, ""};
  const std::string unit =
      fmt::format("{}-{}{}", parent.unit.substr(0, parent.unit.size() - kSlice.size()), name, kSlice);
  return {parent.path + "/" + unit, unit};
}

}  // namespace

Result<CgroupName> pods_cgroup(std::string_view cgroup_root, CgroupDriver driver) {
  Components components = TRY(components_of(cgroup_root));
  components.emplace_back("kubepods");
  if (driver == CgroupDriver::kCgroupfs) return CgroupName{TRY(checked_path(components)), ""};
  for (std::string& component : components) std::ranges::replace(component, '-', '_');
  return slice_named(fmt::format("{}", fmt::join(components, "-")));
}

std::vector<CgroupName> possible_pods_cgroups(std::string_view cgroup_root) {
  std::vector<CgroupName> names;
  for (const CgroupDriver driver : {CgroupDriver::kSystemd, CgroupDriver::kCgroupfs}) {
    if (const Result<CgroupName> name = pods_cgroup(cgroup_root, driver)) names.push_back(*name);
  }
  return names;
}

std::string burstable_path(const CgroupName& pods) { return child_of(pods, "burstable").path; }

std::array<CgroupName, 2> qos_cgroups(const CgroupName& pods) {
  return {child_of(pods, "burstable"), child_of(pods, "besteffort")};
}

std::string guaranteed_pod_path(const CgroupName& pods, std::string uid) {
  // A dash would be a level of its own to systemd. A uid from a file must not be a path either.
  std::ranges::replace_if(
      uid, [&](char letter) { return letter == '/' || (letter == '-' && pods.is_slice()); }, '_');
  return child_of(pods, "pod" + uid).path;
}

Result<CgroupName> kubelet_cgroup(std::string_view name, Naming naming) {
  const Components components = TRY(components_below_root(name));
  if (naming.driver == CgroupDriver::kCgroupfs) return cgroup_at_path(components, naming);
  if (is_service_or_scope(components.back())) {
    return bad_name(name,
                    fmt::format("is not a slice, and with the systemd driver the kubelet would look for {0}.slice; "
                                "name a slice, and move {0} into it with Slice=",
                                components.back()));
  }
  return slice_for(components.back());
}

Result<CgroupName> own_cgroup(std::string_view name, Naming naming) {
  const Components components = TRY(components_below_root(name));
  const bool names_unit = components.back().ends_with(kSlice) || is_service_or_scope(components.back());
  if (naming.driver == CgroupDriver::kSystemd || (naming.systemd_is_init && names_unit)) return unit_at(components);
  return cgroup_at_path(components, naming);
}

std::string topmost_beside(const std::vector<CgroupName>& pods, std::string_view path) {
  if (std::ranges::any_of(pods, [&](const CgroupName& one) { return is_within(path, one.path); })) return "";
  for (const std::string& level : levels_of(path)) {
    if (std::ranges::none_of(pods, [&](const CgroupName& one) { return is_within(one.path, level); })) return level;
  }
  return "";
}

bool is_cgroup_path(std::string_view path) {
  const Result<CgroupName> name = own_cgroup(path, {CgroupDriver::kCgroupfs, false});
  return name && name->path == path;
}

}  // namespace coreward
