#pragma once

#include <memory>
#include <vector>

#include "cgroupfs/kernel.h"
#include "policy/plan/undo.h"
#include "topology/machine.h"

namespace coreward {

// A way to change a cgroup. The enforcer does not trust its result, and reads every change back.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual Result<void> set(const CgroupName& name, const std::vector<Desired>& values) = 0;
  // Makes the cgroup exist with the `missing` controllers. Values of the `coming` kinds will be set next.
  virtual Result<void> prepare(const Cgroup& /*cgroup*/, bool /*exists*/, const Controllers& /*missing*/,
                               const std::set<Kind>& /*coming*/) {
    return {};
  }
  // Makes its manager let go of an empty cgroup, before the folders are removed.
  virtual Result<void> release(const CgroupName& /*name*/) { return {}; }

  // systemd keeps its own copy of each value, and writes it again at a reload. This is whether that copy agrees.
  virtual Result<bool> remembers(const CgroupName& /*name*/, const Desired& /*want*/) { return true; }
  // A drop-in here is the runtime one in which systemd stores that copy.
  virtual bool has_drop_in(const CgroupName& /*name*/, const KindRow& /*row*/) { return false; }
  virtual Result<void> remove_drop_in(const CgroupName& /*name*/, const KindRow& /*row*/) { return {}; }
  // The property that `set` would have to clear for this file's value to count, if the unit has one.
  virtual Result<std::optional<ClearedProperty>> property_in_the_way(const CgroupName& /*name*/,
                                                                     const KindRow& /*row*/) {
    return std::nullopt;
  }
  virtual Result<void> put_back(const CgroupName& /*name*/, const KindRow& /*row*/,
                                const ClearedProperty& /*cleared*/) {
    return {};
  }
};

// Pods and containers have the first, the host's systemd units the second, and every other cgroup the third.
std::unique_ptr<Driver> make_container_driver(Kernel& kernel);
std::unique_ptr<Driver> make_systemd_driver(Kernel& kernel, const Machine& machine);
std::unique_ptr<Driver> make_libcgroup_driver(Kernel& kernel);

}  // namespace coreward
