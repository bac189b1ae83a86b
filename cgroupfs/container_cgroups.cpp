#include "cgroupfs/container_cgroups.h"

#include "cgroupfs/files.h"
#include "cgroupfs/limit_table.h"
#include "cgroupfs/systemd_bus.h"
#include "cgroupfs/v1_cpusets.h"
#include "topology/text.h"

namespace coreward {
namespace {

class RealCgroups final : public ContainerCgroups {
 public:
  explicit RealCgroups(Hierarchy hierarchy) : hierarchy_(std::move(hierarchy)) {}

  std::optional<CpuSet> cpus(const CgroupName& name) const override {
    if (const auto list = root_.attribute(file(Controller::kCpuset, name, "/cpuset.cpus")))
      return CpuSet::parse(*list).value_or(CpuSet());
    return root_.exists(file(Controller::kCpuset, name, "")) ? std::optional(CpuSet()) : std::nullopt;
  }

  bool has_processes(const CgroupName& name) const override {
    if (hierarchy_.is_v1()) return has_v1_processes(file(Controller::kCpuset, name, ""));
    return number_after(root_.attribute(file(Controller::kCpuset, name, "/cgroup.events")).value_or(""), "populated") ==
           std::uint64_t{1};
  }

  bool has_quota(const CgroupName& name) const override {
    const std::string quota = root_.attribute(quota_file(name)).value_or("max");
    return !quota.starts_with("max") && quota != "-1";
  }

  std::string quota_file(const CgroupName& name) const override {
    return file(Controller::kCpu, name, hierarchy_.is_v1() ? "/cpu.cfs_quota_us" : "/cpu.max");
  }

  Result<void> set_cpus(const CgroupName& name, const CpuSet& cpus) override {
    const LimitFile& limit = file_for(hierarchy_.version(), Limit::kCpus);
    if (hierarchy_.is_v1()) return unless_gone(name, move_v1_cpuset(hierarchy_, name.path, {&limit, cpus}, {}));
    if (name.unit.empty())
      return unless_gone(name, write_attribute(file(Controller::kCpuset, name, "/cpuset.cpus"), cpus.str()));
    return unless_gone(name, bus_.set_properties(name.unit, {{limit.property, cpus}}));
  }

  Result<void> lift_quota(const CgroupName& name) override {
    if (!name.unit.empty())
      return unless_gone(name, bus_.set_properties(name.unit, {{"CPUQuotaPerSecUSec", kUnlimited}}));
    return unless_gone(name, write_attribute(quota_file(name), hierarchy_.is_v1() ? "-1" : "max"));
  }

  void finish() override { bus_ = SystemdBus(); }

 private:
  // Empty, which no read finds, if the kernel lacks the controller.
  std::string file(Controller controller, const CgroupName& name, const char* leaf) const {
    return hierarchy_.has(controller) ? hierarchy_.folder(controller, name.path) + leaf : "";
  }

  bool has_v1_processes(const std::string& folder) const {
    if (folder.empty()) return false;
    if (!root_.attribute(folder + "/cgroup.procs").value_or("").empty()) return true;
    for (const std::string& child : root_.subdirectories(folder)) {
      if (has_v1_processes(std::string(folder).append("/").append(child))) return true;
    }
    return false;
  }

  Result<void> unless_gone(const CgroupName& name, const Result<void>& outcome) const {
    return outcome || cpus(name) ? outcome : Result<void>();
  }

  const Root root_;
  Hierarchy hierarchy_;
  SystemdBus bus_;
};

}  // namespace

std::unique_ptr<ContainerCgroups> make_container_cgroups(Hierarchy hierarchy) {
  return std::make_unique<RealCgroups>(std::move(hierarchy));
}

}  // namespace coreward
