#pragma once

#include <optional>
#include <string>

#include "cgroupfs/cgroup_files.h"

namespace coreward {

// A container's cgroup files. Under the systemd driver, crun keeps the processes in a child of the container's scope,
// and writes the limits to both. The processes then get only what both allow.
// See run.oci.systemd.subgroup in https://github.com/containers/crun/blob/main/crun.1.md.
class ContainerFiles {
 public:
  // `path` is the cgroup that the runtime names.
  ContainerFiles(const Root& root, const Hierarchy& hierarchy, const std::string& path,
                 Result<void>* read_status = nullptr);

  bool exists() const;
  const std::optional<CgroupFiles>& subgroup() const { return subgroup_; }
  // The cgroup that the processes are in.
  const CgroupFiles& innermost() const { return subgroup_ ? *subgroup_ : outer_; }
  // Of `cpuset.cpus` or `cpuset.mems`; nothing if neither cgroup sets it.
  std::optional<CpuSet> cpuset(const char* name) const;
  // v2: the CPUs that the processes really run on, which a parent or a partition may make differ from their cpuset.
  std::optional<CpuSet> effective_cpus() const;
  // The cgroup whose CPU quota throttles the processes, if either has one.
  const CgroupFiles& with_lowest_quota() const;

 private:
  CgroupFiles outer_;
  std::optional<CgroupFiles> subgroup_;
};

// The threads at and below a cgroup: 0 if it is gone, and nothing if that cannot be read.
std::optional<std::size_t> count_threads(const Root& root, const Hierarchy& hierarchy, const std::string& cgroup);

// v2: the CPUs of a cgroup's cpuset that its ordinary descendants cannot have, because partitions have them or they are
// offline. Nothing if that cannot be read.
std::optional<CpuSet> read_partitioned_cpus(const Root& root, const Hierarchy& hierarchy, const std::string& cgroup);

// The container's id in the last part of its cgroup's path: "ID", "crio-ID" or "cri-containerd-ID.scope".
std::string container_id_in(std::string_view path);

}  // namespace coreward
