#pragma once

#include <vector>

#include "topology/interrupts.h"

namespace coreward {

// Marks the interrupts that the kernel seems to place itself, for a kernel that does not say. One that is missed here
// is found when the kernel refuses to move it, but one that is marked wrongly would stay on a quiet CPU for good.
void mark_managed_interrupts(std::vector<Interrupt>& interrupts, const CpuSet& online);

}  // namespace coreward
