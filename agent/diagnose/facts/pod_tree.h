#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/diagnose/facts/cgroup_load.h"
#include "cgroupfs/cgroup_files.h"
#include "policy/cgroup_name.h"
#include "policy/plan/admission.h"

namespace coreward {

struct SeenContainer {
  std::string id;
  std::string name;  // empty if no log file names it
  std::string cgroup;
  std::optional<std::string> subgroup;  // where crun keeps the processes
  CpuSet cpus;                          // cpuset.cpus; empty if it inherits its pod's
  CpuSet effective;                     // empty without the cpuset controller
  CpuSet mems;
  Quota quota;
  Allowance pids;
  std::map<std::string, std::string> partitions;  // what cpuset.cpus.partition says, by cgroup
  bool is_sandbox = false;                        // the pause container, which does no work
  bool holds_workload = false;                    // a Kata or gVisor sandbox, which runs the whole pod
  bool has_own_cpus = false;

  std::string label() const;
};

struct SeenPod {
  std::string uid;
  std::string namespace_name{};  // both are empty if no log folder names the pod
  std::string name{};
  std::string cgroup;
  bool guaranteed = false;
  std::optional<RequestRange> request;
  Quota quota;
  Footprint footprint{};
  std::vector<SeenContainer> containers{};  // those that run
  CpuSet own_cpus{};                        // by the kubelet's checkpoint or our ledger
  Result<void> is_legible{};                // whether its files and its containers' could all be read
  bool is_sandboxed = false;                // its containers run inside Kata or gVisor, and have no process on the host

  // "default/web", and "default/web/app"; printable.
  std::string label() const;
  std::string label(const SeenContainer& container) const;
  std::string label(const SeenContainer* container) const { return container != nullptr ? label(*container) : label(); }
};

// What the names of the kubelet's logs tell.
struct LoggedNames {
  struct Container {
    std::string namespace_name;
    std::string pod;
    std::string name;
  };

  std::map<std::string, std::pair<std::string, std::string>, std::less<>> pods;  // by uid: namespace and name
  std::map<std::string, Container, std::less<>> containers;                      // by id
};
LoggedNames read_logged_names(const Root& root);
// The names of the pod's containers that have ever started, init containers too.
std::vector<std::string> logged_containers_of(const Root& root, const SeenPod& pod);

// The uid in "podUID", or in "kubepods-burstable-podUID.slice", which has underscores for the dashes.
std::optional<std::string> pod_uid_in(std::string_view folder);

// The cpuset.cpus of the pods cgroup, of those above it and of the QoS classes, by path. An empty one is left out.
Result<std::map<std::string, CpuSet>> read_pods_cpusets(const Root& root, const Hierarchy& hierarchy,
                                                        const CgroupName& pods);

// The CPU requests, in thousandths, that give this cgroup's weight. On v2 one weight stands for about 26.
std::optional<RequestRange> request_of(const CgroupFiles& pod);

// The pods that have a cgroup. Their names come from the kubelet's log folders, so no runtime or API server is asked.
Result<std::vector<SeenPod>> read_pods(const Root& root, const Hierarchy& hierarchy, const CgroupName& pods);

}  // namespace coreward
