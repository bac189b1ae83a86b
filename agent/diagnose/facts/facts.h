#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/diagnose/facts/boot_facts.h"
#include "agent/diagnose/facts/dependents.h"
#include "agent/diagnose/facts/host_cgroups.h"
#include "agent/diagnose/facts/kubelet_unit.h"
#include "agent/diagnose/facts/node_load.h"
#include "agent/diagnose/facts/numa_memory.h"
#include "agent/diagnose/facts/pod_tree.h"
#include "agent/diagnose/facts/stray_containers.h"
#include "agent/diagnose/facts/tasks.h"
#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/inputs/kubelet/device_checkpoint.h"
#include "agent/inputs/kubelet/memory_manager_state.h"
#include "agent/inputs/node/neighbours.h"
#include "agent/inputs/node/read_inputs.h"
#include "agent/state/migration_file.h"
#include "agent/state/placement_file.h"
#include "policy/node/driver_choice.h"
#include "policy/plan/diff.h"
#include "topology/interrupts.h"

namespace coreward {

inline constexpr const char* kWorkqueueMask = "/sys/devices/virtual/workqueue/cpumask";

// All that `doctor` and `explain` know of a node. A broken node is the point, so each part may have failed alone.
struct Facts : PodsLocation {
  struct Resident {
    const SeenPod* pod = nullptr;
    const SeenContainer* container = nullptr;

    // Whether a process here does the work of a Kata or gVisor pod.
    bool is_sandboxed_workload(const Task& task) const;
    // The pinned CPUs on which that process belongs.
    CpuSet own_cpus(const Task& task) const;
  };

  Node node;                  // with as much of the configuration as could be read
  std::vector<Error> faults;  // of the configuration
  Result<void> kubelet_is_known;
  Result<std::optional<KubeletUnit>> kubelet_unit;
  Result<Decision> decision;
  CpuPools pools;
  CpuSet kubelet_reserves;  // under the static policy, at its next start
  bool is_starlingx = false;
  bool has_enforced = false;  // coreward has, since the boot
  Diagnostics warnings;       // those that `status` gives
  Result<Changes> items;
  std::optional<Placement> placement;
  Result<void> placement_is_known;  // else `placement` is empty for want of its file

  Result<std::optional<CpuManagerState>> cpu_state;
  Result<std::optional<MemoryManagerState>> memory_state;
  Result<NumaMemory> numa_memory;
  Result<DeviceCheckpoint> devices;
  Dependents dependents;
  BootFacts boot;
  Result<std::optional<Migration>> migration;  // `coreward migrate` runs, or was cut off
  Result<CgroupLayout> layout;
  Result<NodeLoad> load;
  Result<std::vector<SeenPod>> pods;
  Result<std::map<std::string, CpuSet>> pods_cpusets;  // see read_pods_cpusets
  std::vector<StrayContainer> strays;
  Result<std::vector<Task>> tasks;
  Result<std::vector<Interrupt>> interrupts;
  std::map<int, CpuSet> effective_affinities;  // of the interrupts that may fire on a pinned CPU
  std::optional<QuietCpus> quiet;              // where it is enabled
  Result<Neighbours> neighbours;
  Result<CpuOwners> owners;       // as quiet CPUs go by them
  Result<CpuSet> workqueue_cpus;  // where unbound work may run
  CpuSet exclusive;               // held by a pod, by cpu_manager_state or by our ledger
  Result<void> owners_are_known;

  // The pod and container to which a cgroup belongs, as far as it does.
  Resident resident_of(std::string_view cgroup) const;
  const Task* host_process(std::string_view name) const;
  // The host's processes without which the node is lost: the kubelet, the runtime, sshd and journald.
  std::vector<const Task*> daemons() const;
  // Null unless a configuration or systemd gives that cgroup a role.
  const SeenCgroup* named_cgroup(std::string_view path) const;
  // What the kubelet keeps from the pods.
  std::uint64_t reserved_memory_bytes() const;
  std::string memory_state_file() const { return node.config.kubelet_folder + "/memory_manager_state"; }
  Result<void> pods_are_legible() const;
  CpuSet pinned() const { return exclusive | pools.isolated; }
  std::string_view pool_of(int cpu) const;

  std::map<std::string, std::pair<std::size_t, std::optional<std::size_t>>, std::less<>> residents;  // by cgroup
};

// Which threads are looked at closely.
enum class Depth { kOnPinnedCpus, kAll };

// It fails only without a machine, or if a file that the command line names is missing.
Result<Facts> gather_facts(const Root& root, const ConfigOverrides& overrides, Depth depth);

}  // namespace coreward
