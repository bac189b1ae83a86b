#pragma once

#include <memory>
#include <vector>

#include "cgroupfs/hierarchy.h"
#include "cgroupfs/observe.h"
#include "cgroupfs/target.h"

namespace coreward {

// A way to change a cgroup. Its word counts for nothing: the enforcer reads every change back.
class Driver {
 public:
  virtual ~Driver() = default;

  // Makes the cgroup exist with the `missing` controllers.
  virtual Result<void> prepare(const Target& target, const Observed& observed, const Controllers& missing) = 0;
  virtual Result<void> set(const CgroupName& name, const std::vector<Goal>& goals) = 0;
  // An empty cgroup only.
  virtual Result<void> remove(const CgroupName& name) = 0;

  // For a manager that keeps its own copy of each value, and writes it again when it likes:
  // whether that copy agrees with the goal,
  virtual Result<bool> remembers(const CgroupName& /*name*/, const Goal& /*goal*/) { return true; }
  // whether a runtime drop-in sets it,
  virtual bool has_drop_in(const CgroupName& /*name*/, const AttributeFile& /*file*/) { return false; }
  // and to remove that drop-in.
  virtual Result<void> remove_drop_in(const CgroupName& /*name*/, const AttributeFile& /*file*/) { return {}; }
};

// For systemd's units. It connects at its first use.
std::unique_ptr<Driver> make_systemd_driver(const Hierarchy& hierarchy, const Machine& machine);
// For every other cgroup.
std::unique_ptr<Driver> make_libcgroup_driver(const Hierarchy& hierarchy);

}  // namespace coreward
