#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cgroupfs/kernel.h"
#include "policy/plan/diff.h"
#include "policy/plan/undo.h"

// The host's threads that have an affinity of their own.
namespace coreward {

struct PinnedThread {
  std::string cgroup;  // of its unit
  int process = 0;
  int id = 0;
  CpuSet cpus;  // with those that are offline
  CpuSet online_cpus;
};

// Of a thread. It may lack the offline CPUs, and is empty if the thread has ended.
Result<CpuSet> affinity_of(const Root& root, int process, int thread);

// The cgroups of the host's units in the tree that systemd keeps, parents first. Pods and logins are left out.
Result<std::vector<std::string>> list_host_units(const Root& root, const Hierarchy& hierarchy);

// The host's cgroups whose cpusets the undo log has.
std::vector<std::string> host_cpusets_in(const UndoLog& log);

// A thread is not pinned if it has what one of these cpusets or the root's gives, alone or together with PID 1's
// affinity or one of `inherited`.
Result<std::vector<PinnedThread>> find_pinned_threads(const Root& root, const Hierarchy& hierarchy,
                                                      const std::vector<std::string>& units,
                                                      const std::vector<std::string>& cpusets,
                                                      const std::vector<CpuSet>& inherited);

// Before Linux 6.2, any change to a thread's cpuset gives that thread all CPUs of the cpuset. This puts its own back.
class PinKeeper {
 public:
  PinKeeper(Kernel& kernel, const UndoLog& log) : kernel_(kernel), log_(log) {}

  // Call it before each such change. Only the first call reads the threads. If that fails, do not make the change.
  Result<void> note();
  // Returns what failed.
  Changes restore();

 private:
  Kernel& kernel_;
  const UndoLog& log_;
  std::optional<Result<std::vector<PinnedThread>>> threads_;
  bool may_be_reset_ = false;
};

}  // namespace coreward
