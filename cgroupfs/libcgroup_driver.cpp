#include <fmt/core.h>
#include <libcgroup.h>

#include "cgroupfs/driver.h"
#include "cgroupfs/files.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

struct FreeGroup {
  void operator()(cgroup* group) const { cgroup_free(&group); }
};
using Group = std::unique_ptr<cgroup, FreeGroup>;

Result<void> check_code(int code, const std::string& action) {
  if (code == 0) return {};
  if (code == ECGOTHER) return system_failure("cannot " + action, cgroup_get_last_errno());
  return system_failure(fmt::format("cannot {}: {}", action, cgroup_strerror(code)));
}

// Each operation takes a fresh object. A reused one writes back all that it holds, and cuts long values short. Each
// also makes libcgroup read the whole mount table, so one carries as many controllers as it can.
class LibcgroupDriver final : public Driver {
 public:
  explicit LibcgroupDriver(const Hierarchy& hierarchy) : hierarchy_(hierarchy) {}

  Result<void> prepare(const Target& target, const Observed& /*observed*/, const Controllers& missing) override {
    // Level by level, since on v2 libcgroup enables a controller in every ancestor but the root.
    for (const std::string& level : levels_of(target.name.path))
      TRY(hierarchy_.is_v1() ? add_on_v1(level, missing) : add_on_v2(level, missing));
    if (hierarchy_.is_v1() || target.role != Role::kPods) return {};
    // systemd switches off at the root whatever no unit asks for, and can only be stopped by a child that uses it.
    for (const Controller controller : hierarchy_.controllers()) TRY(enable_below(target.name.path, controller));
    return {};
  }

  Result<void> set(const CgroupName& name, const std::vector<Goal>& goals) override {
    // libcgroup stops at the first refusal and does not say which it was, so after one each goal is written alone.
    if (goals.size() > 1 && write(name.path, goals)) return {};
    Result<void> outcome;
    for (const Goal& goal : goals) {
      const Result<void> written = write(name.path, {goal});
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
    if (!initialised_) TRY(check_code(cgroup_init(), "initialise libcgroup"));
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

  // Only for folders that do not exist: from libcgroup 3.1 on, a creation that fails removes even one that was there.
  Result<void> create(const std::string& path, const Controllers& controllers) {
    const Group group = TRY(open(path));
    for (const Controller controller : controllers) cgroup_add_controller(group.get(), name_of(controller));
    return check_code(cgroup_create_cgroup(group.get(), /*ignore_ownership=*/1), "create the cgroup " + path);
  }

  Result<void> add_on_v1(const std::string& path, const Controllers& controllers) {
    Controllers absent;
    std::set<std::string> folders;
    for (const Controller controller : controllers) {
      const std::string folder = hierarchy_.folder(controller, path);
      // Distributions build libcgroup blind to systemd's tree.
      if (controller == Controller::kSystemd) {
        TRY(make_folder(folder));
      } else if (folders.insert(folder).second && !Root().exists(folder)) {
        absent.insert(controller);
      }
    }
    return absent.empty() ? Result<void>() : create(path, absent);
  }

  Result<void> add_on_v2(const std::string& path, const Controllers& controllers) {
    for (const Controller controller : controllers) {
      TRY(Root().exists(hierarchy_.folder(controller, path)) ? enable_below(parent_of(path), controller)
                                                             : create(path, {controller}));
    }
    return {};
  }

  Result<void> write(const std::string& path, const std::vector<Goal>& goals) {
    constexpr std::size_t kLongestValue = 4095;
    const Group group = TRY(open(path));
    std::string action;
    for (const Goal& goal : goals) {
      const std::string value = goal.text();
      const std::string file = goal.file->path(hierarchy_, path);
      if (value.size() > kLongestValue) {
        TRY(write_attribute(file, value));
        continue;
      }
      action = fmt::format("write {} to {}", in_quotes(value), file);
      const char* const name = name_of(goal.file->controller);
      cgroup_controller* controller = cgroup_get_controller(group.get(), name);
      if (controller == nullptr) controller = cgroup_add_controller(group.get(), name);
      TRY(check_code(cgroup_add_value_string(controller, goal.file->name, value.c_str()), action));
    }
    return action.empty() ? Result<void>() : check_code(cgroup_modify_cgroup(group.get()), action);
  }

  const Hierarchy& hierarchy_;
  bool initialised_ = false;
};

}  // namespace

std::unique_ptr<Driver> make_libcgroup_driver(const Hierarchy& hierarchy) {
  return std::make_unique<LibcgroupDriver>(hierarchy);
}

}  // namespace coreward
