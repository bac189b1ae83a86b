#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "policy/placement/ledger.h"
#include "policy/plan/undo.h"

namespace coreward {

struct RuntimeCgroup {
  std::string path;
  std::optional<std::int64_t> quota_milli{};  // what the kubelet gave the container, or the sandbox's pod
  bool has_started = true;

  bool operator==(const RuntimeCgroup&) const = default;
};

// Who holds which CPUs, and in which cgroups they run.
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

  CpuSet exclusive() const;
  CpuSet free() const { return shared_pool - exclusive() - stranded; }
  CpuSet cpus_of(const Ledger::Pod& pod, const Ledger::Container& container) const;
  std::size_t containers_in(Pool pool) const;
  std::int64_t infrastructure_milli() const;
  bool operator==(const Placement&) const = default;
};

// A cgroup that the kubelet or the runtime has made. Only under the systemd driver does its name end like a unit's.
CgroupName workload_cgroup(const std::string& path);
// Where CRI-O keeps a container's monitor if `conmon_cgroup` is "pod". Nothing for another runtime's container.
std::optional<std::string> conmon_beside(const std::string& container);

// The threads at and below a cgroup; nothing if that cannot be read.
using CountThreads = std::function<std::optional<std::size_t>(const std::string& cgroup)>;

// The cpusets and CPU quotas of pods and containers. The plan says nothing of the host's cgroups.
NodePlan plan_containers(const Placement& placement, CgroupVersion version, const CountThreads& count_threads);

// What the record holds once every container has started, and that plan is enforced.
Record record_of(Placement placement);

}  // namespace coreward
