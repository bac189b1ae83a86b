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

  Result<void> set(const CgroupName& name, const std::vector<Desired>& values) override {
    Result<void> outcome;
    for (const Desired& value : values) {
      const Result<void> written = value.kind() == Kind::kCpuQuota ? set_quota(name, value)
                                   : hierarchy_.is_v1()            ? set_v1_cpus(name, value)
                                                                   : set_v2_cpus(name, value);
      if (outcome) outcome = written;
    }
    // The container may have exited meanwhile, which is no failure.
    return outcome || files(name).exists() ? outcome : Result<void>();
  }

 private:
  ContainerFiles files(const CgroupName& name) const { return {kernel_.root(), hierarchy_, name.path}; }

  Result<void> set_v2_cpus(const CgroupName& name, const Desired& cpus) {
    if (name.unit.empty()) return kernel_.write_attribute(hierarchy_.path(Kind::kCpus, name.path), cpus.cpus().str());
    TRY(kernel_.systemd().set_properties(name.unit, {{row_of(Kind::kCpus).property, cpus.cpus()}}));
    const ContainerFiles container = files(name);
    if (!container.subgroup() || !container.subgroup()->cpuset(row_of(Kind::kCpus).file)) return {};
    return kernel_.write_attribute(hierarchy_.path(Kind::kCpus, container.subgroup()->path), cpus.cpus().str());
  }

  // When a v1 cpuset's last CPU goes offline, the kernel moves its tasks to the parent, and never back.
  Result<void> set_v1_cpus(const CgroupName& name, const Desired& cpus) {
    const auto tasks = [&](Controller controller) -> Result<std::vector<int>> {
      if (!hierarchy_.has(controller)) return {};
      return read_ids(kernel_.root(), hierarchy_.folder(controller, name.path), "tasks", Reach::kSubtree);
    };
    const bool was_emptied = TRY(tasks(Controller::kCpuset)).empty();
    TRY(move_v1_cpuset(kernel_, cpus, {}, /*is_container=*/true));
    Desired innermost = cpus;
    innermost.resource.subject = files(name).innermost().path;
    if (innermost.resource != cpus.resource) TRY(move_v1_cpuset(kernel_, innermost, {}, /*is_container=*/true));
    return was_emptied ? move_tasks(kernel_, TRY(tasks(Controller::kCpu)), innermost.resource.subject) : Result<void>();
  }

  Result<void> set_quota(const CgroupName& name, const Desired& quota) {
    const std::uint64_t milli = std::get<std::uint64_t>(quota.value);
    const auto write = [&](const CgroupFiles& cgroup) {
      return kernel_.write_attribute(hierarchy_.path(Kind::kCpuQuota, cgroup.path), cgroup.quota_text(milli));
    };
    if (name.unit.empty()) return write({kernel_.root(), hierarchy_, name.path});
    const std::uint64_t per_second = milli == kUnlimited ? kUnlimited : milli * 1000;
    TRY(kernel_.systemd().set_properties(name.unit, {{row_of(Kind::kCpuQuota).property, per_second}}));
    const ContainerFiles container = files(name);
    return container.subgroup() ? write(*container.subgroup()) : Result<void>();
  }

  Kernel& kernel_;
  const Hierarchy& hierarchy_;
};

}  // namespace

std::unique_ptr<Driver> make_container_driver(Kernel& kernel) { return std::make_unique<ContainerDriver>(kernel); }

}  // namespace coreward
