#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "policy/placement/ledger.h"
#include "policy/plan/undo.h"

namespace coreward {

struct RuntimeCgroup {
  std::string path;
  std::optional<std::int64_t> quota_milli{};  // what the kubelet gave the container, or the sandbox's pod
  bool has_started = true;
  CpuSet created_with{};  // until it has started: the cpuset that the runtime may still write

  bool operator==(const RuntimeCgroup&) const = default;
};

// A container that the kubelet is still trying to create or resize.
struct RefusedContainer {
  std::string uid;
  std::string namespace_name;
  std::string pod;
  std::string container;
  std::string reason;
  std::string message;

  std::string label() const { return container_label(namespace_name, pod, container); }
  bool operator==(const RefusedContainer&) const = default;
};

// Who owns which CPU, whether by our ledger or by the kubelet's static policy.
struct CpuOwners {
  CpuSet exclusive{};  // with those that a pod holds for a container that does not run
  std::map<std::pair<std::string, std::string>, CpuSet> containers{};  // by the pod's uid and the container's name

  bool operator==(const CpuOwners&) const = default;
};

// A container that runs on CPUs of its own.
struct ExclusiveCgroup {
  std::string path;
  CpuSet cpus;
  std::string label;  // printable

  bool operator==(const ExclusiveCgroup&) const = default;
};
using ExclusiveCgroups = std::vector<ExclusiveCgroup>;

// What the plugin knows of containers: who holds which CPUs, and in which cgroups they run. It is saved for `status`
// and for the service's next start, at which the runtime's list outranks it.
struct Placement {
  CpuSet reserved{};
  CpuSet shared_pool{};  // with the CPUs that are exclusive now
  Ledger::Pods pods{};
  std::map<std::string, RuntimeCgroup> sandboxes{};   // by the pod's uid
  std::map<std::string, RuntimeCgroup> containers{};  // by id
  CpuSet isolated_pool{};                             // the isolated CPUs that are handed out as exclusive ones
  CpuSet withheld{};                                  // see `PlacementRules::withheld`
  std::map<std::string, PodMarks> marks{};            // of the pods that could have exclusive CPUs, by uid
  std::string inactive{};                             // why nothing is being placed; empty while all is well
  CpuSet stranded{};                                  // see `Ledger::stranded`
  bool has_other_placer = false;                      // so `pods` says nothing of where containers run
  std::uint64_t unplaced = 0;                         // containers that started while we were away
  std::int64_t last_unplaced_at = 0;                  // when the last of those was found, in seconds since 1970
  std::set<std::string> placed_late{};                // ids of the containers that were placed after their creation
  bool is_first_start = false;                        // placement is new here, and has not had the runtime's list yet
  std::uint64_t refused = 0;
  std::vector<RefusedContainer> refusals{};
  int pid = 0;                    // of the service that saved it
  std::uint64_t start_ticks = 0;  // of that process, since ids are reused; 0 if unknown
  // Version 1 of the file kept its own list of what to undo. It is only read, to be moved into the undo log.
  std::optional<UndoLog> version1_undo{};

  // False before the first list from the runtime, and beside another placer.
  bool knows_containers() const { return !has_other_placer && !reserved.empty(); }
  Result<CpuOwners> owners() const;
  ExclusiveCgroups exclusive_cgroups() const;
  CpuSet exclusive() const;
  CpuSet free() const { return shared_pool - exclusive() - stranded; }
  CpuSet cpus_of(const Ledger::Pod& pod, const Ledger::Container& container) const;
  std::size_t containers_in(Pool pool) const;
  std::int64_t infrastructure_milli() const;
  bool operator==(const Placement&) const = default;
};

}  // namespace coreward
