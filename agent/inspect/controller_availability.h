#pragma once

#include <string>
#include <string_view>

#include "cgroupfs/hierarchy.h"

namespace coreward {

// Why a controller is missing, by /proc/cgroups and the boot arguments.
enum class Availability {
  kUnknown,
  kNotBuilt,
  kUnlisted,  // not built, or built for v2 only: /proc/cgroups shows neither
  kDisabled,
  kBarredFromV1,
  kBoundToV1,
  kFree
};

Availability read_availability(const Root& root, const Hierarchy& hierarchy, Controller controller);

}  // namespace coreward
