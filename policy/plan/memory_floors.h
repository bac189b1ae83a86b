#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "policy/plan/undo.h"
#include "policy/settings.h"
#include "topology/machine.h"

// memory.min for the daemons without which a node is lost: the kubelet, the runtime, sshd, journald and PID 1. The
// kernel then kills a greedy pod, where it would have dropped the daemons' code and read it again without end.
namespace coreward {

// What the node shows of the memory of the host's cgroups.
struct HostMemory {
  struct Use {
    std::optional<std::uint64_t> need{};   // see `memory_need`; nothing while no memory is charged to the cgroup
    std::optional<std::uint64_t> floor{};  // its memory.min
    bool has_stalled = false;              // it has waited for memory in the last minutes
  };

  std::set<std::string> daemons{};       // the cgroups that hold a vital daemon
  std::optional<std::string> kubelet{};  // the cgroup of the kubelet, while it runs
  std::map<std::string, Use> cgroups{};  // all that may get a floor
  bool is_recursive = false;             // memory_recursiveprot: a cgroup's floor covers its children too
  bool kubelet_is_down = false;          // the node has one, and it does not run
  bool is_short = false;                 // the machine has little memory available, or does not tell
};

// Whether the settings leave any floor to set.
bool wants_floors(const OwnSettings& own);

// Fails if the settings ask for more than the machine has. Where `memory` is unknown, every floor stays as it is.
Result<void> plan_memory_floors(Plan& plan, const Machine& machine, const Settings& settings, Naming naming,
                                const Result<HostMemory>& memory, const UndoLog* log);

}  // namespace coreward
