#include <fmt/core.h>

#include "cgroupfs/driver.h"

namespace coreward {
namespace {

// libcgroup creates the cgroups. Values are written directly, because libcgroup reads the mount table again for each
// one, cuts a long one short, and does not say which one the kernel refused.
class LibcgroupDriver final : public Driver {
 public:
  explicit LibcgroupDriver(Kernel& kernel) : kernel_(kernel), hierarchy_(kernel.hierarchy()) {}

  Result<void> prepare(const Cgroup& cgroup, bool /*exists*/, const Controllers& missing,
                       const std::set<Kind>& /*coming*/) override {
    // Level by level, since on v2 libcgroup enables a controller in every ancestor but the root.
    for (const std::string& level : levels_of(cgroup.name.path))
      TRY(hierarchy_.is_v1() ? add_on_v1(level, missing) : add_on_v2(level, missing));
    if (hierarchy_.is_v1() || cgroup.role != Role::kPods) return {};
    // systemd switches off at the root whatever no unit asks for, and can only be stopped by a child that uses it.
    for (const Controller controller : hierarchy_.controllers()) TRY(enable_below(cgroup.name.path, controller));
    return {};
  }

  Result<void> set(const CgroupName& name, const std::vector<Desired>& values) override {
    // The other values still take effect after a refusal.
    Result<void> outcome;
    for (const Desired& value : values) {
      const Result<void> written = kernel_.write_attribute(hierarchy_.path(value.kind(), name.path),
                                                           hierarchy_.row(value.kind()).format(value.value));
      if (outcome) outcome = written;
    }
    return outcome;
  }

 private:
  Result<void> enable_below(const std::string& path, Controller controller) const {
    const std::string file = hierarchy_.folder(controller, path) + "/cgroup.subtree_control";
    if (parse_controllers(kernel_.root().attribute(file).value_or("")).contains(controller)) return {};
    return kernel_.write_attribute(file, fmt::format("+{}", name_of(controller)));
  }

  // From libcgroup 3.1 on, a creation that fails removes even a folder that was there, so it gets only absent ones.
  Result<void> add_on_v1(const std::string& path, const Controllers& controllers) {
    Controllers absent;
    std::set<std::string> folders;
    for (const Controller controller : controllers) {
      const std::string folder = hierarchy_.folder(controller, path);
      // Distributions build libcgroup so that it ignores systemd's tree.
      if (controller == Controller::kSystemd) {
        TRY(kernel_.make_folder(folder));
      } else if (folders.insert(folder).second && !kernel_.root().exists(folder)) {
        absent.insert(controller);
      }
    }
    return absent.empty() ? Result<void>() : kernel_.create_cgroup(path, absent);
  }

  Result<void> add_on_v2(const std::string& path, const Controllers& controllers) {
    for (const Controller controller : controllers) {
      TRY(kernel_.root().exists(hierarchy_.folder(controller, path)) ? enable_below(parent_of(path), controller)
                                                                     : kernel_.create_cgroup(path, {controller}));
    }
    return {};
  }

  Kernel& kernel_;
  const Hierarchy& hierarchy_;
};

}  // namespace

std::unique_ptr<Driver> make_libcgroup_driver(Kernel& kernel) { return std::make_unique<LibcgroupDriver>(kernel); }

}  // namespace coreward
