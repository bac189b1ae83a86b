#pragma once

#include <string>

#include "agent/diagnose/facts/facts.h"
#include "agent/diagnose/watch/counters.h"

// What would take each kind of work off one CPU, as text for a root shell.
namespace coreward {

struct OwnedWork {
  std::string owner;
  std::string fix;
};

std::string advice_for_task(const Facts& facts, int cpu, const Task& task);
// Its cgroup may be unknown, and its parent null.
std::string advice_for_ended_task(const Facts& facts, int cpu, const std::optional<std::string>& cgroup,
                                  const Task* parent);
OwnedWork advice_for_interrupt(const Facts& facts, int cpu, const CpuCounter& counter);
OwnedWork advice_for_softirq(const Facts& facts, int cpu, std::string_view name);

}  // namespace coreward
