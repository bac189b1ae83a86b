#include "cgroupfs/observe.h"

#include <algorithm>

#include "topology/text.h"

namespace coreward {
namespace {

Result<std::optional<std::string>> read_cgroup_file(const Root& root, const std::string& path) {
  const Result<std::string> text = root.read(path);
  if (text) return std::optional(std::string(trim(*text)));
  if (cgroup_is_gone(text.error())) return std::optional<std::string>();
  return Failure(text.error());
}

// The controllers in whose hierarchy the cgroup has a folder.
Controllers v1_folders_of(const Root& root, const Hierarchy& hierarchy, const CgroupName& name) {
  Controllers found;
  for (const Controller controller : hierarchy.controllers()) {
    if (root.exists(hierarchy.folder(controller, name.path))) found.insert(controller);
  }
  return found;
}

// A v1 cpuset takes no task until both its lists are filled.
bool has_blank_cpuset(const Root& root, const Hierarchy& hierarchy, const CgroupName& name, const Observed& observed) {
  const auto is_blank = [&](Limit limit) {
    const std::optional<std::string> known = observed.text(limit);
    return (known ? known : root.attribute(file_for(CgroupVersion::kV1, limit).path(hierarchy, name.path))) == "";
  };
  return is_blank(Limit::kCpus) || is_blank(Limit::kMems);
}

}  // namespace

std::optional<std::uint64_t> read_use(const Root& root, const std::string& folder, Limit limit, bool v1) {
  const auto number = [&](const char* file) {
    return parse_integer<std::uint64_t>(root.attribute(folder + file).value_or(""));
  };
  if (limit == Limit::kPids) return number("/pids.current");
  const std::optional<std::uint64_t> charged = number(v1 ? "/memory.usage_in_bytes" : "/memory.current");
  if (!charged) return std::nullopt;
  const std::string stat = root.attribute(folder + "/memory.stat").value_or("");
  return *charged - std::min(*charged, number_after(stat, v1 ? "total_inactive_file" : "inactive_file").value_or(0));
}

std::optional<std::string> Observed::text(Limit limit) const {
  const auto found = files.find(limit);
  return found == files.end() ? std::nullopt : std::optional(found->second);
}

bool Observed::meets(const Goal& goal) const {
  const std::optional<std::string> actual = text(goal.file->limit);
  // A file that is gone, or a blank cpuset, confines nothing: there is nothing to give back.
  if (goal.restoring && actual.value_or("").empty()) return true;
  return actual && goal.file->parse(*actual) == goal.value;
}

Result<Observed> observe(const Root& root, const Hierarchy& hierarchy, const Target& target) {
  Observed observed;
  if (hierarchy.is_v1()) {
    observed.controllers = v1_folders_of(root, hierarchy, target.name);
    // A unit's cpuset and hugetlb folders are ours, and outlive it.
    const bool systemd_tells = !target.name.unit.empty() && hierarchy.has(Controller::kSystemd);
    observed.exists =
        systemd_tells ? observed.controllers.contains(Controller::kSystemd) : !observed.controllers.empty();
  } else {
    const std::string folder = hierarchy.folder(Controller::kCpuset, target.name.path);
    observed.exists = root.exists(folder);
    observed.controllers = parse_controllers(root.attribute(folder + "/cgroup.controllers").value_or(""));
    if (const auto list = root.attribute(folder + "/cpuset.cpus.effective"))
      observed.effective_cpus = CpuSet::parse(*list).value_or(CpuSet());
  }

  for (const Goal& goal : target.goals) {
    const LimitFile& file = *goal.file;
    if (!hierarchy.has(file.controller) || (hierarchy.is_v1() && !observed.controllers.contains(file.controller)))
      continue;
    const std::string folder = hierarchy.folder(file.controller, target.name.path);
    if (const auto text = TRY(read_cgroup_file(root, folder + "/" + file.name))) observed.files[file.limit] = *text;
    if ((file.limit != Limit::kMemory && file.limit != Limit::kPids) || observed.meets(goal)) continue;
    if (const auto use = read_use(root, folder, file.limit, hierarchy.is_v1())) observed.in_use[file.limit] = *use;
  }
  if (hierarchy.is_v1() && observed.controllers.contains(Controller::kCpuset) &&
      has_blank_cpuset(root, hierarchy, target.name, observed))
    observed.controllers.erase(Controller::kCpuset);
  return observed;
}

bool has_qos_children(const Root& root, const Hierarchy& hierarchy, const CgroupName& pods) {
  const std::vector<std::string> folders = hierarchy.folders(burstable_path(pods));
  return std::any_of(folders.begin(), folders.end(), [&](const std::string& folder) { return root.exists(folder); });
}

bool is_empty(const Root& root, const Hierarchy& hierarchy, const CgroupName& name) {
  const std::vector<std::string> folders = hierarchy.folders(name.path);
  return std::all_of(folders.begin(), folders.end(), [&](const std::string& folder) {
    return root.subdirectories(folder).empty() && root.attribute(folder + "/cgroup.procs").value_or("").empty();
  });
}

}  // namespace coreward
