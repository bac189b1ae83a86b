#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "policy/plan/host_daemons.h"
#include "policy/plan/memory_floors.h"
#include "policy/quiet/quiet_plan.h"

namespace coreward {

// What the kubelet's cpu_manager_state tells.
struct CpuCheckpoint {
  std::string file;                 // for messages
  std::optional<bool> is_static{};  // nothing if it names no policy
  bool is_damaged = false;
  CpuOwners owners{};
};

// All that the rules know of a node. agent/inputs/node reads it.
struct Inputs {
  Parts parts{};  // those to plan
  Machine machine{};
  Settings settings{};
  Diagnostics warnings{};        // of reading
  bool essentials_only = false;  // our TOML is broken and was never good
  bool is_service = false;       // the NRI plugin runs in this process, and may hand out a CPU at any moment

  CgroupVersion version = CgroupVersion::kV2;
  Controllers controllers{};
  PartitionSupport partitions{};
  bool systemd_is_init = true;
  MaybeSetting<CgroupDriver> runtime_driver{};  // where the runtime's files name one
  bool runtime_tells_kubelet = false;           // through the CRI call RuntimeConfig
  std::set<std::string> pods_trees{};           // the pods cgroups below which a kubelet has built its tree
  Readings values{};                            // the limits of those, and the weights of the host's cgroups
  // The process ids that are in use in each of those, and on the whole machine. Nothing where they are not counted.
  std::map<std::string, Result<std::optional<std::uint64_t>>> pods_pids{};
  Result<std::optional<std::uint64_t>> threads{};
  Result<HostUnits> units{};
  Result<HostMemory> host_memory{};

  std::optional<KubeletRun> kubelet{};
  bool kubelet_may_be_hidden = false;  // none was found, but /proc could not be read in full
  std::vector<std::string> kubelet_files{};
  std::optional<std::string> changed_file{};  // the first of those that changed after the kubelet started
  bool is_from_process = false;               // the flags came only from that process's command line
  Result<std::optional<CpuCheckpoint>> checkpoint{};

  std::optional<KubeletBaseline> last{};
  Result<void> last_is_known{};  // fails if its file may well be sound, but cannot be used
  Result<UndoLog> undo{};
  Result<std::optional<Placement>> placement{};  // nothing where placement has not run since the boot
  Result<CpuOwners> migrating{};                 // the containers that had CPUs of their own when a migration began
  ThreadCounts sandbox_threads{};
  std::vector<CgroupName> qos_cgroups{};  // those that have a cpuset
  std::optional<QuietInputs> quiet{};     // where quiet CPUs or partitions are on, or have something to restore

  // Null before the runtime's first list, and beside another placer.
  const Placement* placed() const {
    return placement && *placement && (*placement)->knows_containers() ? &**placement : nullptr;
  }
};

// These tell the reader what the rules may ask for. They go by the kubelet's files, and by what it last ran with.
std::vector<CgroupName> possible_pods_cgroups(const Inputs& inputs);
std::set<std::string> possible_host_cgroups(const Inputs& inputs);
bool may_confine_or_place(const Inputs& inputs);

}  // namespace coreward
