#pragma once

#include "cgroupfs/hierarchy.h"

namespace coreward {

// Why a controller is missing, by /proc/cgroups and the boot arguments.
enum class Availability {
  kUnknown,  // the kernel may well have it, without it being mounted or delegated here
  kNotBuilt,
  kUnlisted,  // not built, or built for v2 only: /proc/cgroups shows neither
  kDisabled,
  kDisabledForV1,
  kBoundToV1,
};

Availability read_availability(const Root& root, const Hierarchy& hierarchy, Controller controller);

}  // namespace coreward
