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

// On a smaller machine, the fewest CPUs that the host can be confined to are more than a quarter of them.
inline constexpr int kFewestCpusToDivide = 8;

// Chooses whole cores that are not isolated, or nothing if the machine is too small to divide. `withheld` is how many
// CPUs the kubelet already keeps from the scheduler, and `measured` how many the host's peak calls for. A core with a
// CPU in `avoided` is taken last.
std::optional<Sized<CpuSet>> size_reserved_cpus(const Machine& machine, int max_pods, bool for_low_latency,
                                                int withheld, int measured, const CpuSet& avoided);

// Takes at most `count` of these CPUs, in whole cores. If no whole core fits, it takes single threads.
CpuSet first_cores(const Machine& machine, const CpuSet& cpus, int count);

// In mebibytes.
struct MemorySizes {
  Sized<std::uint64_t> system;
  Sized<std::uint64_t> kube;

  // Returns false if they are within `most` already. `aim` ends the sentence "It is scaled down, so that".
  bool scale_down_to(std::uint64_t most, std::string_view aim);
};

// Nothing if the memory is unknown, or too little. The rules of thumb leave room for the pods that are still to come,
// so `enough`, the bytes that the host's use calls for, only ever raises them.
std::optional<MemorySizes> size_reserved_memory(const Machine& machine, int max_pods, std::uint64_t enough);

// The most bytes to reserve whatever the host uses, so that pods can still run. It is 0 if the memory is unknown.
std::uint64_t most_reserved_memory(const Machine& machine);

}  // namespace coreward
