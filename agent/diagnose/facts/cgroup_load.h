#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cgroupfs/cgroup_files.h"
#include "cgroupfs/pressure.h"

namespace coreward {

struct Quota {
  std::optional<std::int64_t> milli;
  std::optional<std::uint64_t> periods;
  std::optional<std::uint64_t> throttled;

  bool throttles_often() const { return throttled > periods.value_or(0) / 4; }
};

// A cgroup's use of memory or of process ids, beside its own limit.
struct Allowance {
  std::optional<std::uint64_t> limit{};
  std::optional<std::uint64_t> used{};  // where the kernel tells it
  std::uint64_t refusals = 0;           // how often the limit has caused an OOM, or has refused a fork

  bool is_near_limit() const { return limit && used >= *limit - *limit / 10; }
};

// What a cgroup takes of the machine.
struct Footprint {
  Allowance memory{};  // plain cache does not count
  Allowance pids{};
  std::optional<std::uint64_t> cpu_seconds{};

  // Any kind but memory and pids stands for the CPU.
  std::optional<std::uint64_t> used(Kind kind) const {
    return kind == Kind::kMemory ? memory.used : kind == Kind::kPids ? pids.used : cpu_seconds;
  }
};

// The same, with the signs of a shortage.
struct CgroupLoad : Footprint {
  std::string path;
  bool holds_daemon = false;                   // one that the node cannot do without runs in it, or below it
  std::optional<std::uint64_t> charged_bytes;  // with all cache
  std::optional<std::uint64_t> memory_high;
  std::uint64_t memory_min = 0;
  std::optional<std::uint64_t> file_bytes;  // v2: the page cache that is charged to it
  std::uint64_t mapped_bytes = 0;           // the part of that which processes map
  std::uint64_t oom_kills = 0;              // on v2, only if no limit of its own or below it has caused an OOM
  Quota quota;
  std::optional<Pressure> cpu_pressure;
  std::optional<Pressure> memory_pressure;
  Result<void> is_legible;

  // Its wait for memory, if that limit can be the cause. Far below the limit, it is the machine that is short.
  Pressure stall_at(std::optional<std::uint64_t> limit) const {
    return limit && charged_bytes.value_or(*limit) >= *limit / 2 ? memory_pressure.value_or(Pressure()) : Pressure();
  }
};

Quota read_quota(const CgroupFiles& files);
Allowance read_pids(const CgroupFiles& files);
Footprint read_footprint(const CgroupFiles& files);
// For the pods cgroup, the memory in use is the working set, because the kubelet evicts by that.
CgroupLoad read_cgroup_load(const Root& root, const Hierarchy& hierarchy, const std::string& path, bool is_pods_cgroup);

}  // namespace coreward
