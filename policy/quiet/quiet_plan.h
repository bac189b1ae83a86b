#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/plan/cpu_owners.h"
#include "policy/quiet/tuning.h"
#include "topology/interrupts.h"
#include "topology/kernel_threads.h"
#include "topology/kernel_version.h"

// The rules for quiet CPUs. All is computed from the containers that exist and from the record, and nothing from
// events.
namespace coreward {

struct Irqbalance {
  int pid = 0;
  std::uint64_t start_ticks = 0;
};

// What it avoids by its administrator's choice or its own.
struct IrqbalanceBans {
  CpuSet cpus{};
  std::set<int> interrupts{};
};

// Who else manages an item on this node, as a message names them.
using Neighbours = std::map<QuietItem, std::string>;

// What the rules may know of the node. agent/inputs/node supplies the functions, and each is called only where it is
// needed.
struct QuietEvidence {
  Result<CpuOwners> owners{};
  Result<Tuning> tuning{};
  Result<Neighbours> neighbours{};
  CgroupVersion version = CgroupVersion::kV2;
  std::optional<CpuSet> schedulable{};  // the online CPUs outside every cpuset partition
  std::optional<KernelVersion> kernel_version{};
  bool watchdog_is_off = false;

  // Nothing if its file, interrupt or process is gone.
  std::function<Result<std::optional<std::string>>(const TunableId&)> read{};
  std::function<Result<std::vector<Interrupt>>()> interrupts{};
  std::function<std::optional<int>(const Interrupt&)> node_of{};
  std::function<CpuSet(const Interrupt&)> effective_affinity{};
  std::function<Result<std::vector<KernelThread>>()> kernel_threads{};
  std::function<Result<std::vector<std::string>>()> receive_queues{};  // such as "eth0/queues/rx-0"
  // It fails where one runs and has no socket. A capture has no such function, since it has no sockets.
  std::function<Result<std::optional<Irqbalance>>()> irqbalance{};
  std::function<Result<IrqbalanceBans>(const Irqbalance&)> bans_of{};
  std::function<bool(const std::string& cgroup)> is_populated{};
  // A file in a CPU's cpufreq folder; empty if there is none.
  std::function<Result<std::string>(int cpu, const char* file)> cpufreq{};
};

struct PlannedInterrupt {
  int number = 0;
  std::string name{};
  std::optional<CpuSet> wanted{};  // nothing if it is left alone
  std::string reason{};            // why it is
};

// What stays on quiet CPUs, and is no drift.
struct Unmoved {
  std::string reason;
  std::vector<std::string> names;

  // One line, with the first few names.
  std::string str() const;
};

struct QuietPlan {
  CpuSet cpus{};
  CpuSet housekeeping{};
  bool owners_are_known = true;  // else more CPUs may be exclusive than `cpus` has
  bool is_complete = true;       // all that it goes by could be read
  std::vector<PlannedInterrupt> interrupts{};
  std::vector<Unmoved> unmoved{};
  std::vector<WantedTunable> tunables{};  // in the order of writing, with those that are to be restored
  Diagnostics warnings{};

  std::string headline() const;
};

// Where `settings` are not enabled, the plan only restores what the record holds.
QuietPlan plan_quiet(const Machine& machine, const Pools& pools, const QuietSettings& settings,
                     const QuietEvidence& node, const Record& record);

bool is_kept(const QuietSettings& settings, const Interrupt& interrupt);

}  // namespace coreward
