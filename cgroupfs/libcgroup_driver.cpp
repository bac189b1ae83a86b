#include <fmt/core.h>
#include <libcgroup.h>

#include "cgroupfs/driver.h"
#include "cgroupfs/files.h"
#include "topology/text.h"

namespace coreward {
namespace {

struct FreeGroup {
  void operator()(cgroup* group) const { cgroup_free(&group); }
};
using Group = std::unique_ptr<cgroup, FreeGroup>;

Result<void> check(int code, const std::string& action) {
  if (code == 0) return {};
  if (code == ECGOTHER) return system_failure("cannot " + action, cgroup_get_last_errno());
  return system_failure(fmt::format("cannot {}: {}", action, cgroup_strerror(code)));
}

// Each operation takes a fresh object with one controller. A reused one writes back all that it holds, and cuts long
// values short; and from 3.1 on, a creation that fails removes the cgroup even if it was there before.
class LibcgroupDriver final : public Driver {
 public:
  explicit LibcgroupDriver(const Hierarchy& hierarchy) : hierarchy_(hierarchy) {}

  Result<void> prepare(const Target& target, const Observed& /*observed*/, const Controllers& missing) override {
    // Level by level, since on v2 libcgroup enables a controller in every ancestor but the root.
    for (const std::string& level : levels_of(target.name.path)) {
      for (const Controller controller : missing) TRY(add(level, controller));
    }
    if (hierarchy_.is_v1() || target.role != Role::kPods) return {};
    // systemd switches off at the root whatever no unit asks for, and can only be stopped by a child that uses it.
    for (const Controller controller : hierarchy_.controllers()) TRY(enable_below(target.name.path, controller));
    return {};
  }

  Result<void> set(const CgroupName& name, const std::vector<Goal>& goals) override {
    Result<void> outcome;
    for (const Goal& goal : goals) {
      const Result<void> written = write(name.path, goal);
      if (outcome) outcome = written;
    }
    return outcome;
  }

  Result<void> remove(const CgroupName& name) override {
    // libcgroup would first move out any process that has arrived since we looked; rmdir refuses instead.
    for (const std::string& folder : hierarchy_.folders(name.path)) TRY(remove_path(folder));
    return {};
  }

 private:
  Result<Group> open(const std::string& path) {
    if (!initialised_) TRY(check(cgroup_init(), "initialise libcgroup"));
    initialised_ = true;
    Group group(cgroup_new_cgroup(path.substr(1).c_str()));
    if (!group) return system_failure("cannot describe the cgroup " + path, ENOMEM);
    return group;
  }

  Result<void> enable_below(const std::string& path, Controller controller) const {
    const std::string file = hierarchy_.folder(controller, path) + "/cgroup.subtree_control";
    if (parse_controllers(Root().attribute(file).value_or("")).contains(controller)) return {};
    return write_attribute(file, fmt::format("+{}", name_of(controller)));
  }

  Result<void> add(const std::string& path, Controller controller) {
    const std::string folder = hierarchy_.folder(controller, path);
    if (Root().exists(folder)) return hierarchy_.is_v1() ? Result<void>() : enable_below(parent_of(path), controller);
    // Distributions build libcgroup blind to this tree.
    if (controller == Controller::kSystemd) return make_folder(folder);
    const Group group = TRY(open(path));
    cgroup_add_controller(group.get(), name_of(controller));
    return check(cgroup_create_cgroup(group.get(), /*ignore_ownership=*/1), "create " + folder);
  }

  Result<void> write(const std::string& path, const Goal& goal) {
    constexpr std::size_t kLongestValue = 4095;
    const std::string value = goal.text();
    const std::string file = goal.file->path(hierarchy_, path);
    if (value.size() > kLongestValue) return write_attribute(file, value);
    const std::string action = fmt::format("write {} to {}", in_quotes(value), file);
    const Group group = TRY(open(path));
    cgroup_controller* controller = cgroup_add_controller(group.get(), name_of(goal.file->controller));
    TRY(check(cgroup_add_value_string(controller, goal.file->name, value.c_str()), action));
    return check(cgroup_modify_cgroup(group.get()), action);
  }

  const Hierarchy& hierarchy_;
  bool initialised_ = false;
};

}  // namespace

std::unique_ptr<Driver> make_libcgroup_driver(const Hierarchy& hierarchy) {
  return std::make_unique<LibcgroupDriver>(hierarchy);
}

}  // namespace coreward
