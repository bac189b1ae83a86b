#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/settings.h"
#include "topology/machine.h"

namespace coreward {

// Values that one plan hands to the next, so that hotplug neither moves the reserved set nor changes a weight.
struct Baseline {
  // Capacity, which a kubelet reads once, at its start.
  CpuSet cpus;
  std::optional<std::uint64_t> memory_bytes;
  std::optional<std::uint64_t> pids;
  // The CPUs picked for `reserved_count`, and by the static policy; empty until picked.
  CpuSet counted{};
  CpuSet kubelet_picked{};
  bool counted_is_spread = false;

  static Baseline of(const Machine& machine) {
    return {.cpus = machine.online, .memory_bytes = machine.memory_bytes, .pids = machine.pid_limit};
  }
  bool operator==(const Baseline&) const = default;
};

// Whether the kubelet of the last plan still runs, a new one has started, or none runs.
enum class KubeletSince { kSame, kNew, kNone };

// Reads capacity again when a kubelet starts, as the kubelet does. While none runs, memory and pids follow the machine.
Baseline next_baseline(const Machine& machine, const Baseline& last, KubeletSince kubelet);

// What one apply leaves for the next, about the inputs of its plan.
struct KubeletBaseline {
  Baseline capacity{};
  std::optional<KubeletRun> kubelet{};
  // What that run started with, and from which files, if we saw them in time.
  std::optional<KubeletSettings> started_with{};
  std::vector<std::string> kubelet_files{};
  // No file describes this node's kubelet, so the settings last read from its process count while it restarts.
  bool is_from_process = false;
  std::optional<KubeletSettings> last_seen{};

  bool operator==(const KubeletBaseline&) const = default;
};

}  // namespace coreward
