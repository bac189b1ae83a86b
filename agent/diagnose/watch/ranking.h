#pragma once

#include "agent/diagnose/explain/explain.h"
#include "agent/diagnose/watch/observe_cpu.h"

namespace coreward {

// Adds the times to the summary, and a section each for the owner's tasks, the other tasks, the interrupts and the
// softirqs, the heaviest first. A row of the last three ends with its "fix". What could not be seen is unknown in the
// summary, and has no section. The facts are from both ends of the watch, since pods come and go meanwhile.
void add_ranking(const Facts& before, const Facts& after, const CpuActivity& activity, Explanation& explanation);

}  // namespace coreward
