#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cgroupfs/kernel.h"
#include "cgroupfs/survey.h"

// The host's threads that have an affinity of their own.
namespace coreward {

struct PinnedThread {
  std::string cgroup;  // of its unit
  int process = 0;
  int id = 0;
  CpuSet cpus;  // with those that are offline
  CpuSet online_cpus;
};

// The cgroups of the host's units in the tree that systemd keeps, parents first. Pods and logins are left out.
Result<std::vector<std::string>> list_host_units(const Root& root, const Hierarchy& hierarchy);

// The host's cgroups whose cpusets the record has.
std::vector<std::string> host_cpusets_in(const Record& record);

// A thread is not pinned if it has what one of these cpusets or the root's gives, alone or together with PID 1's
// affinity or one of `inherited`.
Result<std::vector<PinnedThread>> find_pinned_threads(const Root& root, const Hierarchy& hierarchy,
                                                      const std::vector<std::string>& units,
                                                      const std::vector<std::string>& cpusets,
                                                      const std::vector<CpuSet>& inherited);

// Before Linux 6.2, any change to a thread's cpuset gives that thread all CPUs of the cpuset. This puts its own back.
class PinKeeper {
 public:
  PinKeeper(Kernel& kernel, const Record& record) : kernel_(kernel), record_(record) {}

  // Call it before each such change. Only the first call reads the threads.
  void note();
  // Returns what failed.
  std::vector<Difference> restore();

 private:
  Kernel& kernel_;
  const Record& record_;
  std::optional<std::vector<PinnedThread>> threads_;
  bool may_be_reset_ = false;
};

}  // namespace coreward
