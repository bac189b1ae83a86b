#include "agent/diagnose/facts/host_cgroups.h"

#include <array>
#include <set>

#include <fmt/core.h>

#include "cgroupfs/cgroup_files.h"

namespace coreward {
namespace {

constexpr std::array kEssential{Controller::kCpu, Controller::kCpuset, Controller::kMemory, Controller::kPids};

void find_withheld(const Root& root, const Hierarchy& hierarchy, SeenCgroup& cgroup) {
  for (const std::string& level : levels_of(cgroup.name.path)) {
    std::optional<std::string> list = CgroupFiles{root, hierarchy, level}.text(Controller::kCpu, "cgroup.controllers");
    if (!list) list = CgroupFiles{root, hierarchy, parent_of(level)}.text(Controller::kCpu, "cgroup.subtree_control");
    if (!list) continue;
    const Controllers passed = parse_controllers(*list);
    for (const Controller controller : kEssential) {
      if (hierarchy.has(controller) && !passed.contains(controller))
        cgroup.withheld.try_emplace(controller, parent_of(level));
    }
  }
}

Result<void> read_limits(const CgroupFiles& files, SeenCgroup& cgroup) {
  const Hierarchy& hierarchy = files.hierarchy;
  for (const Kind limit : {Kind::kCpus, Kind::kCpuWeight, Kind::kMemory, Kind::kPids}) {
    const KindRow& file = row_of(limit, hierarchy.version());
    if (hierarchy.is_v1() && !hierarchy.has(file.controller)) continue;
    const std::string path = hierarchy.path(limit, files.path);
    const Result<std::optional<std::string>> text = read_cgroup_file(files.root, path);
    if (text && !*text) continue;
    const std::optional<Value> value = text ? file.parse(text->value_or("")) : std::nullopt;
    if (!value) return system_failure("cannot read " + printable(path));
    cgroup.values[limit] = *value;
    if (file.holds_cpus() || *value == Value(kUnlimited)) continue;
    cgroup.limits[limit] = std::get<std::uint64_t>(*value);
  }
  return {};
}

SeenCgroup read_cgroup(const Root& root, const Hierarchy& hierarchy, const Machine& machine, const NamedCgroup& named) {
  SeenCgroup cgroup;
  static_cast<NamedCgroup&>(cgroup) = named;
  for (const std::string& folder : hierarchy.folders(named.name.path)) {
    const bool is_there = root.exists(folder);
    cgroup.exists = cgroup.exists || is_there;
    if (!is_there) cgroup.missing_folders.push_back(folder);
  }
  if (!cgroup.exists) return cgroup;

  Result<void> read_status;
  const CgroupFiles files{root, hierarchy, named.name.path, &read_status};
  if (!hierarchy.is_v1()) find_withheld(root, hierarchy, cgroup);
  cgroup.cpus = files.cpuset("cpuset.cpus");
  cgroup.effective = files.effective_cpus();
  cgroup.is_legible = read_limits(files, cgroup);
  cgroup.partition = files.partition();
  if (cgroup.is_legible) cgroup.is_legible = read_status;
  if (named.name.is_slice()) cgroup.set_by_unit = read_unit_limits(root, machine, named.name.unit);
  return cgroup;
}

std::vector<std::string> read_top_cgroups(const Root& root, const Hierarchy& hierarchy) {
  std::set<std::string> paths;
  for (const std::string& mount : hierarchy.folders("")) {
    for (const std::string& top : root.subdirectories(mount)) {
      paths.insert("/" + top);
      if (top == "kubepods" || top == "kubepods.slice") continue;
      for (const std::string& child : root.subdirectories(fmt::format("{}/{}", mount, top)))
        paths.insert(fmt::format("/{}/{}", top, child));
    }
  }
  return {paths.begin(), paths.end()};
}

}  // namespace

Result<CgroupLayout> read_layout(const Root& root, const Hierarchy& hierarchy, const Machine& machine,
                                 const std::vector<NamedCgroup>& named) {
  TRY(hierarchy.is_known());
  if (!hierarchy.is_v1() && !root.attribute("/sys/fs/cgroup/cgroup.controllers"))
    return system_failure("there is no cgroup tree in /sys/fs/cgroup");
  CgroupLayout layout{.top_cgroups = read_top_cgroups(root, hierarchy), .extra_mounts = hierarchy.extra_mounts()};
  for (const NamedCgroup& cgroup : named) layout.named.push_back(read_cgroup(root, hierarchy, machine, cgroup));
  for (const Controller controller : kEssential) {
    if (!hierarchy.has(controller))
      layout.missing_controllers[controller] = read_availability(root, hierarchy, controller);
  }
  return layout;
}

}  // namespace coreward
