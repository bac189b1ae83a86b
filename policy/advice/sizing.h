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

// Whole cores, and never an isolated CPU. Nothing if the machine is too small to divide. `withheld` is how many CPUs
// the kubelet keeps from the scheduler already. A core with one of `avoided` is taken last.
std::optional<Sized<CpuSet>> size_reserved_cpus(const Machine& machine, int max_pods, bool for_low_latency,
                                                int withheld, const CpuSet& avoided);

// At most `count` of these CPUs: whole cores, or if not one of those fits, a part of the first.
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
