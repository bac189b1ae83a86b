#pragma once

#include <memory>
#include <vector>

#include "cgroupfs/kernel.h"
#include "cgroupfs/observe.h"
#include "policy/plan/undo.h"
#include "topology/machine.h"

namespace coreward {

// A way to change a cgroup. The enforcer does not trust its result, and reads every change back.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual Result<void> set(const CgroupName& name, const std::vector<WantedValue>& values) = 0;
  // Makes the cgroup exist with the `missing` controllers.
  virtual Result<void> prepare(const CgroupPlan& /*cgroup*/, const Observed& /*observed*/,
                               const Controllers& /*missing*/) {
    return {};
  }
  // Makes its manager let go of an empty cgroup, before the folders are removed.
  virtual Result<void> release(const CgroupName& /*name*/) { return {}; }

  // systemd keeps its own copy of each value, and writes it again at a reload. This is whether that copy agrees.
  virtual Result<bool> remembers(const CgroupName& /*name*/, const WantedValue& /*want*/) { return true; }
  // A drop-in here is the runtime one in which systemd stores that copy.
  virtual bool has_drop_in(const CgroupName& /*name*/, const AttributeFile& /*file*/) { return false; }
  virtual Result<void> remove_drop_in(const CgroupName& /*name*/, const AttributeFile& /*file*/) { return {}; }
  // The property that `set` would have to clear for this file's value to count, if the unit has one.
  virtual Result<std::optional<ClearedProperty>> property_in_the_way(const CgroupName& /*name*/,
                                                                     const AttributeFile& /*file*/) {
    return std::nullopt;
  }
  virtual Result<void> put_back(const CgroupName& /*name*/, const AttributeFile& /*file*/,
                                const ClearedProperty& /*cleared*/) {
    return {};
  }
};

// Pods and containers have the first, the host's systemd units the second, and every other cgroup the third.
std::unique_ptr<Driver> make_container_driver(Kernel& kernel);
std::unique_ptr<Driver> make_systemd_driver(Kernel& kernel, const Machine& machine);
std::unique_ptr<Driver> make_libcgroup_driver(Kernel& kernel);

}  // namespace coreward
