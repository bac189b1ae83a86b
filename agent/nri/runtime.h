#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/cgroup_name.h"
#include "policy/placement/pod.h"
#include "topology/base/root.h"

// What a container runtime tells us and what we answer, free of the wire's types.
namespace coreward {

struct Sandbox {
  std::string id;  // a pod gets a new one if its sandbox is made again
  std::string uid;
  std::string namespace_name;
  std::string name;
  PodMarks marks;
  std::int64_t request_milli = 0;
  std::string cgroup_parent;
  std::string cgroups_path;                   // the pause container's
  std::optional<std::int64_t> quota_milli{};  // the pod's, as the kubelet set it
  bool has_runtime_class = false;
};

struct Device {
  std::string path;
  bool is_block = false;
  std::int64_t major_number = 0;
  std::int64_t minor_number = 0;
};

struct RuntimeContainer {
  std::string id;
  std::string sandbox_id;
  std::string name;
  bool started = false;
  std::optional<std::int64_t> request_milli;
  std::optional<std::int64_t> quota_milli;
  std::string cpus;
  std::string mems;
  std::string cgroups_path;
  std::vector<Device> devices;
};

struct Assignment {
  std::string_view container_id;  // valid until the placer's next event
  std::string cpus;
  bool lifts_quota = false;

  bool operator==(const Assignment&) const = default;
};
using Assignments = std::vector<Assignment>;

// The request that the kubelet turned into these shares and this quota.
std::int64_t request_milli_of(std::uint64_t shares, std::int64_t quota, std::uint64_t period);

// A runtime's name for a cgroup: a path, a slice, or "slice:prefix:name". Nothing unless it lies below `pods`.
std::optional<CgroupName> cgroup_below(const CgroupName& pods, std::string_view spelled);

// The NUMA nodes of the devices that the container has in /dev.
CpuSet nodes_of_device_files(const Root& root, const RuntimeContainer& container);

}  // namespace coreward
