#include "cgroupfs/container_cgroups.h"

#include "cgroupfs/container_files.h"
#include "cgroupfs/files.h"
#include "cgroupfs/host_tasks.h"
#include "cgroupfs/limit_table.h"
#include "cgroupfs/systemd_bus.h"
#include "cgroupfs/v1_cpusets.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

class RealCgroups final : public ContainerCgroups {
 public:
  RealCgroups(Root root, Hierarchy hierarchy) : root_(std::move(root)), hierarchy_(std::move(hierarchy)) {}

  std::optional<CpuSet> cpus(const CgroupName& name) const override {
    if (std::optional<CpuSet> set = files(name).cpuset("cpuset.cpus")) return set;
    return root_.exists(file(Controller::kCpuset, name, "")) ? std::optional(CpuSet()) : std::nullopt;
  }

  // Not pids.current, which also counts a process that has exited until it is reaped.
  std::optional<std::size_t> thread_count(const CgroupName& name) const override {
    if (hierarchy_.is_v1() && !hierarchy_.has(Controller::kCpu)) return std::nullopt;
    return threads_below(hierarchy_.folder(Controller::kCpu, name.path));
  }

  std::optional<std::int64_t> quota(const CgroupName& name) const override {
    return files(name).with_lowest_quota().quota();
  }

  Result<void> check_legible(const CgroupName& name) const override {
    Result<void> legibility;
    const ContainerFiles container(root_, hierarchy_, name.path, &legibility);
    container.cpuset("cpuset.cpus");
    container.with_lowest_quota().quota();
    return legibility;
  }

  std::string quota_file(const CgroupName& name) const override {
    return file(Controller::kCpu, name, std::string("/") + quota_file_for(hierarchy_.version()).name);
  }

  Result<void> set_cpus(const CgroupName& name, const CpuSet& cpus) override {
    const AttributeFile& limit = file_for(hierarchy_.version(), Attribute::kCpus);
    return unless_gone(name, hierarchy_.is_v1() ? set_v1_cpus(name, {&limit, cpus}) : set_v2_cpus(name, limit, cpus));
  }

  Result<void> set_quota(const CgroupName& name, std::optional<std::int64_t> milli) override {
    // Every change of a quota is decided by the one that was read.
    TRY(check_legible(name));
    return unless_gone(
        name, name.unit.empty() ? write_quota({root_, hierarchy_, name.path}, milli) : set_units_quota(name, milli));
  }

  void finish() override { bus_ = SystemdBus(); }

 private:
  // Empty, which no read finds, if the kernel lacks the controller.
  std::string file(Controller controller, const CgroupName& name, const std::string& leaf) const {
    return hierarchy_.has(controller) ? hierarchy_.folder(controller, name.path) + leaf : "";
  }

  ContainerFiles files(const CgroupName& name) const { return {root_, hierarchy_, name.path}; }

  // The scope's property does not reach crun's subgroup, which systemd leaves to its creator.
  Result<void> set_v2_cpus(const CgroupName& name, const AttributeFile& limit, const CpuSet& cpus) {
    if (name.unit.empty()) return write_attribute(limit.path(hierarchy_, name.path), cpus.str());
    TRY(bus_.set_properties(name.unit, {{limit.property, cpus}}));
    const ContainerFiles container = files(name);
    if (!container.subgroup() || !container.subgroup()->cpuset(limit.name)) return {};
    return write_attribute(limit.path(hierarchy_, container.subgroup()->path), cpus.str());
  }

  Result<void> write_quota(const CgroupFiles& cgroup, std::optional<std::int64_t> milli) const {
    const std::string text =
        milli ? std::to_string(*milli * cgroup.quota_period() / 1000) : quota_file_for(hierarchy_.version()).unlimited;
    return write_attribute(quota_file({cgroup.path, ""}), text);
  }

  Result<void> set_units_quota(const CgroupName& name, std::optional<std::int64_t> milli) {
    const std::uint64_t per_second = milli ? static_cast<std::uint64_t>(*milli) * 1000 : kUnlimited;
    TRY(bus_.set_properties(name.unit, {{"CPUQuotaPerSecUSec", per_second}}));
    const ContainerFiles container = files(name);
    return container.subgroup() ? write_quota(*container.subgroup(), milli) : Result<void>();
  }

  std::optional<std::size_t> threads_below(const std::string& folder) const {
    const Result<std::string> list = root_.read(folder + (hierarchy_.is_v1() ? "/tasks" : "/cgroup.threads"));
    if (!list) return cgroup_is_gone(list.error()) ? std::optional<std::size_t>(0) : std::nullopt;
    std::size_t count = words(*list).size();
    const Result<std::vector<DirectoryEntry>> entries = root_.list(folder);
    if (!entries) return cgroup_is_gone(entries.error()) ? std::optional<std::size_t>(0) : std::nullopt;
    for (const DirectoryEntry& child : *entries) {
      if (!child.is_directory) continue;
      const std::optional<std::size_t> below = threads_below(std::string(folder).append("/").append(child.name));
      if (!below) return std::nullopt;
      count += *below;
    }
    return count;
  }

  std::vector<int> v1_tasks(const std::string& folder) const {
    if (folder.empty()) return {};
    std::vector<int> tasks = tasks_in(root_, folder);
    for (const std::string& child : root_.subdirectories(folder)) {
      const std::vector<int> below = v1_tasks(std::string(folder).append("/").append(child));
      tasks.insert(tasks.end(), below.begin(), below.end());
    }
    return tasks;
  }

  // When a v1 cpuset's last CPU goes offline, the kernel moves its tasks to the parent, and never back.
  Result<void> set_v1_cpus(const CgroupName& name, const Goal& goal) {
    const bool was_emptied = v1_tasks(file(Controller::kCpuset, name, "")).empty();
    TRY(move_v1_cpuset(hierarchy_, name.path, goal, {}));
    const std::string home = files(name).innermost().path;
    if (home != name.path) TRY(move_v1_cpuset(hierarchy_, home, goal, {}));
    return was_emptied ? move_tasks(hierarchy_, v1_tasks(file(Controller::kCpu, name, "")), home) : Result<void>();
  }

  Result<void> unless_gone(const CgroupName& name, const Result<void>& outcome) const {
    return outcome || cpus(name) ? outcome : Result<void>();
  }

  const Root root_;
  Hierarchy hierarchy_;
  SystemdBus bus_;
};

}  // namespace

std::unique_ptr<ContainerCgroups> make_container_cgroups(Root root, Hierarchy hierarchy) {
  return std::make_unique<RealCgroups>(std::move(root), std::move(hierarchy));
}

}  // namespace coreward
