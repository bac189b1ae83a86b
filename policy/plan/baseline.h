#pragma once

#include <cstdint>
#include <optional>

#include "topology/machine.h"

namespace coreward {

// What a plan takes from an earlier moment, so that hotplug neither moves the reserved set nor changes a weight.
struct Baseline {
  // Capacity, which a kubelet reads once, at its start.
  CpuSet cpus;
  std::optional<std::uint64_t> memory_bytes;
  std::optional<std::uint64_t> pids;
  // The CPUs picked for `reserved_count`, and by the static policy; empty until picked.
  CpuSet counted;
  CpuSet kubelet_picked;
  bool counted_is_spread = false;

  static Baseline of(const Machine& machine) {
    return {machine.online, machine.memory_bytes, machine.pid_limit, {}, {}};
  }
  bool operator==(const Baseline&) const = default;
};

// The kubelet that runs now, beside the one of the last plan.
enum class KubeletSince { kSame, kNew, kNone };

// A kubelet counts CPUs, memory and pids at its start, and so do we. With none running only the CPUs stay as they were.
Baseline next_baseline(const Machine& machine, const Baseline& last, KubeletSince kubelet);

}  // namespace coreward
