#include "cgroupfs/container_files.h"
#include "cgroupfs/driver.h"
#include "cgroupfs/host_tasks.h"
#include "cgroupfs/v1_cpusets.h"

namespace coreward {
namespace {

// A unit is changed through systemd, which would otherwise write its old value again at a reload. Its properties do not
// reach crun's subgroup, so that is written directly.
class ContainerDriver final : public Driver {
 public:
  explicit ContainerDriver(Kernel& kernel) : kernel_(kernel), hierarchy_(kernel.hierarchy()) {}

  Result<void> set(const CgroupName& name, const std::vector<WantedValue>& values) override {
    Result<void> outcome;
    for (const WantedValue& value : values) {
      const Result<void> written = value.attribute == Attribute::kCpuQuota ? set_quota(name, value)
                                   : hierarchy_.is_v1()                    ? set_v1_cpus(name, value)
                                                                           : set_v2_cpus(name, value);
      if (outcome) outcome = written;
    }
    // The container may have exited meanwhile, which is no failure.
    return outcome || files(name).exists() ? outcome : Result<void>();
  }

 private:
  ContainerFiles files(const CgroupName& name) const { return {kernel_.root(), hierarchy_, name.path}; }

  Result<void> set_v2_cpus(const CgroupName& name, const WantedValue& cpus) {
    if (name.unit.empty()) return kernel_.write_attribute(hierarchy_.path(*cpus.file, name.path), cpus.text());
    TRY(kernel_.systemd().set_properties(name.unit, {{cpus.file->property, std::get<CpuSet>(cpus.value)}}));
    const ContainerFiles container = files(name);
    if (!container.subgroup() || !container.subgroup()->cpuset(cpus.file->name)) return {};
    return kernel_.write_attribute(hierarchy_.path(*cpus.file, container.subgroup()->path), cpus.text());
  }

  // When a v1 cpuset's last CPU goes offline, the kernel moves its tasks to the parent, and never back.
  Result<void> set_v1_cpus(const CgroupName& name, const WantedValue& cpus) {
    const auto tasks = [&](Controller controller) {
      return hierarchy_.has(controller) ? tasks_below(kernel_.root(), hierarchy_.folder(controller, name.path))
                                        : std::vector<int>();
    };
    const bool was_emptied = tasks(Controller::kCpuset).empty();
    TRY(move_v1_cpuset(kernel_, name.path, cpus, {}, /*is_container=*/true));
    const std::string innermost = files(name).innermost().path;
    if (innermost != name.path) TRY(move_v1_cpuset(kernel_, innermost, cpus, {}, /*is_container=*/true));
    return was_emptied ? move_tasks(kernel_, tasks(Controller::kCpu), innermost) : Result<void>();
  }

  Result<void> set_quota(const CgroupName& name, const WantedValue& quota) {
    const std::uint64_t milli = std::get<std::uint64_t>(quota.value);
    const auto write = [&](const CgroupFiles& cgroup) {
      return kernel_.write_attribute(hierarchy_.path(*quota.file, cgroup.path), cgroup.quota_text(milli));
    };
    if (name.unit.empty()) return write({kernel_.root(), hierarchy_, name.path});
    const std::uint64_t per_second = milli == kUnlimited ? kUnlimited : milli * 1000;
    TRY(kernel_.systemd().set_properties(name.unit, {{quota.file->property, per_second}}));
    const ContainerFiles container = files(name);
    return container.subgroup() ? write(*container.subgroup()) : Result<void>();
  }

  Kernel& kernel_;
  const Hierarchy& hierarchy_;
};

}  // namespace

std::unique_ptr<Driver> make_container_driver(Kernel& kernel) { return std::make_unique<ContainerDriver>(kernel); }

}  // namespace coreward
