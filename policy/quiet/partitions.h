#pragma once

#include <map>
#include <optional>
#include <string>

#include "policy/plan/placement.h"
#include "topology/kernel_version.h"

// A cpuset partition makes the kernel keep every other cgroup off a container's CPUs, also one that is made while we
// are away. See "cpuset.cpus.partition" in https://docs.kernel.org/admin-guide/cgroup-v2.html.
namespace coreward {

struct PartitionSupport {
  bool has_files = false;  // cpuset.cpus.exclusive, which cgroup v2 has from Linux 6.7
  std::optional<KernelVersion> kernel{};
  Result<std::optional<std::string>> crio_file{};  // the one that lets pods ask CRI-O for a partition

  Result<bool> crio_may_make_some() const {
    return crio_file.map([](const std::optional<std::string>& file) { return file.has_value(); });
  }
  // Up to Linux 6.10 a partition also needs a cpuset on its pod's cgroup, and each cgroup beside it must lack its CPUs.
  bool suits_every_container() const { return has_files && (!kernel || *kernel >= KernelVersion(6, 11)); }
  // Linux 6.12 loses the CPUs of a partition that is removed after a sibling's cpuset has got one of them.
  bool withstands_siblings() const { return kernel && *kernel >= KernelVersion(7, 2); }
};

// A cgroup right below a pod's.
struct PodMember {
  CpuSet cpus{};  // empty if it follows its pod's
  bool has_threads = false;
};

// What the rules know, beside the values of the partitions' own files.
struct PartitionInputs {
  // By the pod's cgroup and then by their own, for each pod that has a partition of ours or may get one.
  std::map<std::string, std::map<std::string, PodMember>> pods{};
  std::optional<CpuSet> unpartitioned{};  // the online CPUs that no partition has

  const PodMember* find(const std::string& cgroup) const;
};

// The containers that could be partitions.
struct PartitionCandidates {
  Result<ExclusiveCgroups> cgroups{};
  bool only_on_request = false;  // by an annotation
};

// What a lost undo log had of the partitions in `values`. Nobody but us makes a container a root partition, and
// only CRI-O makes it an isolated one too.
UndoLog recognise_partitions(const Readings& values, bool with_isolated);

// What keeps others off exclusive CPUs now, as the kernel shows it.
struct Guards {
  CpuSet partitioned{};  // no cgroup outside a partition can have these
  CpuSet narrowed{};     // no Burstable or BestEffort pod can have these

  // "partition", "qos-cgroups" or null.
  const char* of(const CpuSet& cpus) const;
};

}  // namespace coreward
