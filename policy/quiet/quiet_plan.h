#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "policy/plan/container_plan.h"
#include "policy/quiet/partitions.h"
#include "policy/quiet/tuning.h"
#include "topology/interrupts.h"
#include "topology/kernel_threads.h"
#include "topology/kernel_version.h"

// The rules for quiet CPUs. All is computed from the containers that exist and from the undo log, and nothing from
// events.
namespace coreward {

// What irqbalance avoids by its administrator's choice or its own.
struct IrqbalanceBans {
  CpuSet cpus{};
  std::set<int> interrupts{};
};

struct Irqbalance {
  int pid = 0;
  std::uint64_t start_ticks = 0;
  Result<IrqbalanceBans> bans{};  // it is asked only while the undo log lacks them

  Resource resource(Kind kind) const { return Resource::of_process(kind, pid, start_ticks); }
};

// From a CPU's cpufreq folder. Both are empty if it has none.
struct Cpufreq {
  std::string governors{};
  std::string related_cpus{};
};

// Who else manages an item on this node, as a message names them.
using Neighbours = std::map<QuietItem, std::string>;

// What these rules know of the node. A part that the settings and the undo log give no reason to read is empty.
struct QuietInputs {
  Result<Tuning> tuning{};
  Result<Neighbours> neighbours{};
  bool interrupts_are_crios = false;    // the neighbour that has them is CRI-O's hook
  std::optional<CpuSet> schedulable{};  // the online CPUs outside every cpuset partition
  std::optional<KernelVersion> kernel_version{};
  bool watchdog_is_off = false;
  Readings values{};
  Result<std::vector<Interrupt>> interrupts{};
  Result<std::vector<KernelThread>> kernel_threads{};
  Result<std::vector<std::string>> receive_queues{};  // such as "eth0/queues/rx-0"
  bool is_capture = false;                            // it has no sockets, so irqbalance is left alone
  Result<std::optional<Irqbalance>> irqbalance{};     // an error where one runs and has no socket
  std::map<int, Result<Cpufreq>> cpufreq{};           // of the CPUs that a container may ask a governor for
  ThreadCounts threads{};                             // of the containers that ask for tuning
  Result<PartitionInputs> partitions{};
};

// Adds the partitions and the values for quiet CPUs, and sets the plan's `quiet`. With `settings` off, masks are only
// given back.
void plan_quiet(Plan& plan, const Machine& machine, const QuietSettings& settings, const Result<CpuOwners>& owners,
                const PartitionCandidates& candidates, const QuietInputs& node, const UndoLog& log);

// Who manages the item in our place; null if nobody does, or if that is unknown.
const std::string* neighbour_with(QuietItem item, const QuietInputs& node, const UndoLog& log);
bool is_kept(const QuietSettings& settings, const Interrupt& interrupt);

}  // namespace coreward
