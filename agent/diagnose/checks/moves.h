#pragma once

#include <string>
#include <vector>

#include "agent/diagnose/facts/facts.h"

// Builds the fixes that take tasks and interrupts off the pinned CPUs.
namespace coreward::fixes {

// The pinned CPUs on which a task belongs: its container's, or those that it keeps as a host daemon.
CpuSet rightful_cpus(const Facts& facts, const Task& task);
// Where to move tasks and interrupts. The reserved CPUs are best, because any shared CPU may become exclusive later.
CpuSet fallback_cpus(const Facts& facts);

std::string move_tasks(const Facts& facts, const std::vector<const Task*>& tasks, bool with_workqueues);
// With no movable interrupt, it advises on those that the kernel places.
std::string move_interrupts(const Facts& facts, const std::vector<int>& movable);

}  // namespace coreward::fixes
