#pragma once

#include <map>
#include <set>
#include <string>

#include "policy/placement/exclusive.h"
#include "policy/placement/pod.h"
#include "topology/base/diagnostic.h"

namespace coreward {

struct ContainerFacts {
  std::string id;
  std::string name;
  std::int64_t request_milli = 0;
  Locality locality{};
  CpuSet granted{};  // the isolated CPUs that the kubelet gave it as devices

  bool operator==(const ContainerFacts&) const = default;
};

// Records which pod holds which CPUs. It is deterministic: the same events always give the same assignments.
//
// NRI does not tell init containers from others, so a stopped container's CPUs stay with its pod, idle, for the next
// container. They are released once the pod holds more than the scheduler counts for it, so that none leaks.
class Ledger {
 public:
  struct Container {
    ContainerFacts facts;
    CpuSet exclusive;   // may be too few after hotplug or new settings, until more are free
    CpuSet isolated{};  // those of `facts.granted` that are online and offered

    // Empty for a container that runs on a pool.
    const CpuSet& own() const { return isolated.empty() ? exclusive : isolated; }
    bool operator==(const Container&) const = default;
  };
  // The most recent container of a given name, so that a restart can get the same CPUs.
  struct Run {
    std::int64_t request_milli = 0;
    CpuSet exclusive;

    bool operator==(const Run&) const = default;
  };
  struct Pod {
    PodFacts facts;
    std::map<std::string, Container> running{};  // by id
    std::map<std::string, Run> last_runs{};      // by name
    CpuSet held{};
    int peak = 0;  // the most exclusive CPUs that its running containers have needed at once
    // With pod-level resources, the kubelet passes the whole pod's request for each container that sets none. These are
    // the names of the containers that came with that request. One that has to share is recorded with a request of 0.
    std::set<std::string> inheritors{};

    // How many exclusive CPUs a container of this pod should have.
    int due(std::int64_t request_milli) const {
      return facts.infrastructure ? 0 : exclusive_count(facts.guaranteed, request_milli);
    }
    int due(const ContainerFacts& container) const {
      return container.granted.empty() ? due(container.request_milli) : 0;
    }
    CpuSet idle() const;
    // What the container of this name has, or will get again when it restarts.
    CpuSet exclusive_of(const std::string& name) const;
    bool operator==(const Pod&) const = default;
  };
  using Pods = std::map<std::string, Pod>;  // by uid

  // Any `pods` keep what the rules let them, as in `set_rules`.
  explicit Ledger(PlacementRules rules, Pods pods = {});

  // A refused or repeated call changes nothing, unless it has to end a partition of the same pod so that a later one
  // succeeds. A container replaces any of the same name, which it is a restart of.
  Granted<void> start(const PodFacts& pod, ContainerFacts container);
  // `runs_on` are the CPUs that the container really has, which a partition may keep it on.
  Granted<void> resize(const std::string& uid, const std::string& id, std::int64_t request_milli,
                       const CpuSet& runs_on = {});
  void resize_pod(const std::string& uid, std::int64_t request_milli);
  void stop(const std::string& uid, const std::string& id);
  void remove_pod(const std::string& uid);
  // For hotplug and new settings. Only a container that has lost a CPU moves, and it keeps the others.
  void set_rules(PlacementRules rules);
  void set_infrastructure(const std::string& uid, bool infrastructure);
  // The CPUs that cpuset partitions have now. The kernel lets no other cgroup run there, so none is handed out.
  void set_partitioned(const CpuSet& cpus);

  // To rebuild the ledger after a restart, call adopt for each running container with the CPUs that it has (it keeps
  // those that are free), then adopt_history for each saved pod, then fill_shortfalls.
  void adopt(const PodFacts& pod, const ContainerFacts& container, const CpuSet& claim, bool inherits = false);
  void adopt_history(const Pod& saved);
  void fill_shortfalls();

  const PlacementRules& rules() const { return rules_; }
  const Pods& pods() const { return pods_; }
  // `free` are the shared CPUs that no pod holds. Shared containers run there, or on the reserved CPUs if none is left.
  const CpuSet& free() const { return free_; }
  const CpuSet& shared() const { return free_.empty() ? rules_.pools.reserved : free_; }
  // The CPUs that a partition has although no pod holds them, as when CRI-O's did not follow a resize.
  CpuSet stranded() const;
  static Pool pool_of(const Pod& pod, const Container& container);
  static const CpuSet& cpus_of(const Pod& pod, const Container& container, const CpuSet& reserved, const CpuSet& free);
  const CpuSet& cpus_of(const Pod& pod, const Container& container) const {
    return cpus_of(pod, container, rules_.pools.reserved, free_);
  }

 private:
  Granted<void> place(Pod& pod, const ContainerFacts& container, const CpuSet& own) const;
  ExclusiveRequest request_for(const Pod& pod, const ContainerFacts& container, const CpuSet& own) const;
  bool yields_a_partition(const Pod& pod) const;
  CpuSet unheld() const { return free_ | free_isolated_; }
  void hold(const CpuSet& cpus);
  void release(const CpuSet& cpus);
  void fit_to_rules();
  void assign_isolated_cpus(Pod& pod) const;
  void commit(Pod pod);

  PlacementRules rules_;
  CpuSet free_;
  CpuSet free_isolated_;  // of `exclusive_isolated`
  CpuSet partitioned_;
  Pods pods_;
  bool has_shortfall_ = false;
};

// Whether a container's request is all that the scheduler counts for its pod. That count is 0 if it is unknown.
inline bool is_whole_request(std::int64_t container_milli, std::int64_t pod_milli) {
  return pod_milli > 0 && container_milli >= pod_milli;
}

// Nothing if the container has all the CPUs that it is due or was granted.
std::optional<Diagnostic> shortfall_of(const Ledger::Pod& pod, const Ledger::Container& container);

}  // namespace coreward
