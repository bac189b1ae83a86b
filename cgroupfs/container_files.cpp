#include "cgroupfs/container_files.h"

#include <algorithm>

namespace coreward {
namespace {

// An annotation can give the subgroup another name. It is then the only child of a scope that has no process itself.
// Any other child was made by the container's own programs, and is theirs.
std::optional<std::string> subgroup_of(const Root& root, const Hierarchy& hierarchy, const std::string& path) {
  // On v1 the kernel moves the processes out of a cpuset whose CPUs are all offline, so that tree can mislead.
  if (!path.ends_with(".scope") || (hierarchy.is_v1() && !hierarchy.has(Controller::kCpu))) return std::nullopt;
  const std::string folder = hierarchy.folder(Controller::kCpu, path);
  const std::vector<std::string> children = root.subdirectories(folder);
  if (children.empty() || root.attribute(folder + "/cgroup.procs") != "") return std::nullopt;
  if (children.size() == 1) return path + "/" + children.front();
  if (std::find(children.begin(), children.end(), "container") != children.end()) return path + "/container";
  return std::nullopt;
}

}  // namespace

ContainerFiles::ContainerFiles(const Root& root, const Hierarchy& hierarchy, const std::string& path,
                               Result<void>* read_status)
    : outer_{root, hierarchy, path, read_status} {
  if (const std::optional<std::string> subgroup = subgroup_of(root, hierarchy, path))
    subgroup_.emplace(CgroupFiles{root, hierarchy, *subgroup, read_status});
}

bool ContainerFiles::exists() const {
  const Hierarchy& hierarchy = outer_.hierarchy;
  return hierarchy.has(Controller::kCpuset) && outer_.root.exists(hierarchy.folder(Controller::kCpuset, outer_.path));
}

std::optional<CpuSet> ContainerFiles::cpuset(const char* name) const {
  const std::optional<CpuSet> outer = outer_.cpuset(name);
  const std::optional<CpuSet> inner = subgroup_ ? subgroup_->cpuset(name) : std::nullopt;
  if (!outer || !inner) return outer ? outer : inner;
  // The kernel ignores a cpuset that has nothing in common with its parent's.
  return outer->intersects(*inner) ? *outer & *inner : *outer;
}

std::optional<CpuSet> ContainerFiles::effective_cpus() const {
  if (outer_.hierarchy.is_v1()) return std::nullopt;
  const std::optional<CpuSet> inner = subgroup_ ? subgroup_->cpuset(kEffectiveCpus) : std::nullopt;
  return inner ? inner : outer_.cpuset(kEffectiveCpus);
}

const CgroupFiles& ContainerFiles::with_lowest_quota() const {
  const std::optional<std::int64_t> inner = subgroup_ ? subgroup_->quota() : std::nullopt;
  return inner && *inner <= outer_.quota().value_or(*inner) ? *subgroup_ : outer_;
}

// Not from pids.current, which also counts a process that has exited until it is reaped.
std::optional<std::size_t> count_threads(const Root& root, const Hierarchy& hierarchy, const std::string& cgroup) {
  if (hierarchy.is_v1() && !hierarchy.has(Controller::kCpu)) return std::nullopt;
  const Result<std::vector<int>> threads = read_ids(root, hierarchy.folder(Controller::kCpu, cgroup),
                                                    hierarchy.is_v1() ? "tasks" : "cgroup.threads", Reach::kSubtree);
  return threads ? std::optional(threads->size()) : std::nullopt;
}

std::optional<CpuSet> read_partitioned_cpus(const Root& root, const Hierarchy& hierarchy, const std::string& cgroup) {
  if (hierarchy.is_v1()) return CpuSet();
  Result<void> read_status;
  const CgroupFiles files{root, hierarchy, cgroup, &read_status};
  std::optional<CpuSet> cpus = files.cpuset("cpuset.cpus");
  // A blank cpuset stands for every CPU.
  if (!cpus) {
    Result<CpuSet> online = root.read("/sys/devices/system/cpu/online").and_then(CpuSet::parse);
    if (!online) return std::nullopt;
    cpus = *std::move(online);
  }
  const std::optional<CpuSet> effective = files.cpuset(kEffectiveCpus);
  if (!read_status) return std::nullopt;
  return effective ? *cpus - *effective : CpuSet();
}

std::string container_id_in(std::string_view path) {
  if (path.ends_with(".scope")) path.remove_suffix(6);
  return std::string(path.substr(path.find_last_of("/-") + 1));
}

}  // namespace coreward
