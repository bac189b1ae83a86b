#pragma once

#include "agent/node/config.h"
#include "cgroupfs/hierarchy.h"
#include "topology/base/warning.h"

namespace coreward {

// A capture that does not say counts as systemd's.
bool systemd_is_init(const Root& root);

// The driver that we were told to use, or else the best evidence of the one that the kubelet uses.
Setting<CgroupDriver> choose_driver(const Root& root, const Hierarchy& hierarchy, const Settings& settings,
                                    const MaybeSetting<CgroupDriver>& runtime_driver, Warnings& warnings);

// The driver under which the kubelet has built its tree, if it has built exactly one.
MaybeSetting<CgroupDriver> driver_in_use(const Root& root, const Hierarchy& hierarchy, const Settings& settings);

}  // namespace coreward
