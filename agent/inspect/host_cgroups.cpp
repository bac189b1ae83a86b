#include "agent/inspect/host_cgroups.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/core.h>

#include "agent/inspect/unit_limits.h"
#include "cgroupfs/cgroup_files.h"
#include "cgroupfs/observe.h"

namespace coreward {
namespace {

constexpr std::array kEssential{Controller::kCpu, Controller::kCpuset, Controller::kMemory, Controller::kPids};

std::optional<Pressure> read_pressure(const CgroupFiles& files, const char* name, std::string_view kind) {
  // A hybrid node keeps it in its v2 tree.
  const std::string text =
      files.root
          .attribute(fmt::format("/sys/fs/cgroup{}{}/{}", files.hierarchy.is_v1() ? "/unified" : "", files.path, name))
          .value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = words(line);
    if (fields.size() < 3 || fields[0] != kind) continue;
    const auto share = [](std::string_view field) {
      return std::strtod(std::string(split(field, '=').back()).c_str(), nullptr);
    };
    return Pressure{share(fields[1]), share(fields[2])};
  }
  return std::nullopt;
}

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

SeenCgroup read_cgroup(const Root& root, const Hierarchy& hierarchy, const NamedCgroup& named) {
  SeenCgroup cgroup;
  static_cast<NamedCgroup&>(cgroup) = named;
  for (const std::string& folder : hierarchy.folders(named.name.path)) {
    const bool is_there = root.exists(folder);
    cgroup.exists = cgroup.exists || is_there;
    if (!is_there) cgroup.missing_folders.push_back(folder);
  }
  if (!cgroup.exists) return cgroup;

  const CgroupFiles files{root, hierarchy, named.name.path};
  if (!hierarchy.is_v1()) find_withheld(root, hierarchy, cgroup);
  cgroup.cpus = files.cpuset("cpuset.cpus");
  cgroup.effective = files.effective_cpus();
  for (const Limit limit : {Limit::kCpuWeight, Limit::kMemory, Limit::kPids}) {
    const std::optional<std::uint64_t> value = files.limit(limit);
    if (!value) continue;
    cgroup.limits[limit] = *value;
    if (limit == Limit::kCpuWeight) continue;
    const std::string folder = hierarchy.folder(file_for(hierarchy.version(), limit).controller, named.name.path);
    cgroup.in_use[limit] = read_use(root, folder, limit, hierarchy.is_v1()).value_or(0);
  }
  // Below the pods cgroup, a container that hits a limit of its own is no fault of the node's.
  cgroup.out_of_memory = hierarchy.is_v1() ? files.counter(Controller::kMemory, "memory.oom_control", "oom_kill")
                         : named.role == Role::kPods || files.text(Controller::kMemory, "memory.events.local")
                             ? files.counter(Controller::kMemory, "memory.events.local", "oom")
                             : files.counter(Controller::kMemory, "memory.events", "oom_kill");
  cgroup.cpu_pressure = read_pressure(files, "cpu.pressure", "some");
  cgroup.memory_pressure = read_pressure(files, "memory.pressure", "full");
  if (named.name.is_slice()) cgroup.set_by_unit = read_unit_limits(root, named.name.unit);
  return cgroup;
}

Offer offer_in(const std::optional<std::string>& table, Controller controller) {
  if (!table) return Offer::kUnknown;
  for (const std::string_view line : split(*table, '\n')) {
    const std::vector<std::string_view> fields = words(line);
    if (fields.size() == 4 && fields[0] == name_of(controller))
      return fields[3] == "0" ? Offer::kDisabled : fields[1] != "0" ? Offer::kBoundToV1 : Offer::kFree;
  }
  return Offer::kNotBuilt;
}

std::vector<std::string> read_top_cgroups(const Root& root, const Hierarchy& hierarchy) {
  std::set<std::string> paths;
  const auto add = [&](const std::string& mount, const std::string& path) {
    // A misplaced container's cgroup may outlive it.
    if (path.find(':') == std::string::npos || root.attribute(mount + path + "/cgroup.procs") != "") paths.insert(path);
  };
  for (const std::string& mount : hierarchy.folders("")) {
    for (const std::string& top : root.subdirectories(mount)) {
      add(mount, "/" + top);
      if (top == "kubepods" || top == "kubepods.slice") continue;
      for (const std::string& child : root.subdirectories(fmt::format("{}/{}", mount, top)))
        add(mount, fmt::format("/{}/{}", top, child));
    }
  }
  return {paths.begin(), paths.end()};
}

}  // namespace

Result<CgroupLayout> read_layout(const Root& root, const Hierarchy& hierarchy, const std::vector<NamedCgroup>& named) {
  if (!hierarchy.is_v1() && !root.attribute("/sys/fs/cgroup/cgroup.controllers"))
    return system_failure("there is no cgroup tree in /sys/fs/cgroup");
  CgroupLayout layout{{}, {}, read_top_cgroups(root, hierarchy), hierarchy.extra_mounts()};
  for (const NamedCgroup& cgroup : named) layout.named.push_back(read_cgroup(root, hierarchy, cgroup));
  for (const Controller controller : kEssential) {
    if (!hierarchy.has(controller)) layout.lacking[controller] = offer_in(root.attribute("/proc/cgroups"), controller);
  }
  return layout;
}

}  // namespace coreward
