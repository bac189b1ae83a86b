#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "topology/machine.h"

// How much to keep from pods on a node that has no reservation yet.
namespace coreward {

// The kubelet's default for `maxPods`.
inline constexpr int kDefaultMaxPods = 110;

template <class T>
struct Sized {
  T value;
  std::string reason;
};

// Chooses whole cores that are not isolated, or nothing if the machine is too small to divide. `withheld` is how many
// CPUs the kubelet already keeps from the scheduler. A core with a CPU in `avoided` is taken last.
std::optional<Sized<CpuSet>> size_reserved_cpus(const Machine& machine, int max_pods, bool for_low_latency,
                                                int withheld, const CpuSet& avoided);

// Takes at most `count` of these CPUs, in whole cores. If no whole core fits, it takes single threads.
CpuSet first_cores(const Machine& machine, const CpuSet& cpus, int count);

// In mebibytes.
struct MemorySizes {
  Sized<std::uint64_t> system;
  Sized<std::uint64_t> kube;

  // Returns false if they are within `most` already. `aim` ends the sentence "It is scaled down, so that".
  bool scale_down_to(std::uint64_t most, std::string_view aim);
};

// Nothing if the memory is unknown, or too little.
std::optional<MemorySizes> size_reserved_memory(const Machine& machine, int max_pods);

}  // namespace coreward
