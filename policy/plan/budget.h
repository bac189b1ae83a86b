#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "policy/plan/plan.h"
#include "policy/settings.h"

namespace coreward {

// The kinds that a reservation's cpu, memory and pid amounts set.
inline constexpr std::array kAmountKinds{Kind::kCpuWeight, Kind::kMemory, Kind::kPids};

// The node's capacity and reservations, from which the kubelet computes allocatable and the pods cgroup's limits. See
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/node_container_manager_linux.go.
struct Budget {
  Baseline capacity;
  Amounts kube;
  Amounts system;
  EvictionThreshold eviction;
  std::uint64_t huge_page_bytes = 0;
  bool limits_pods = true;
  bool from_kubelet = false;
  bool huge_pages_are_known = true;
  std::uint64_t spared_pids = 0;  // those that we keep for the host where the kubelet keeps none

  bool reserves_pids() const;
};

// A twentieth and at least 1000, but never more than half of a tiny limit.
constexpr std::uint64_t default_host_pids(std::uint64_t capacity) {
  return std::min(std::max<std::uint64_t>(capacity / 20, 1000), capacity / 2);
}

// Takes the reservations from the kubelet's configuration, or from our TOML if there is none. Fails if they exceed the
// capacity or leave pods no CPU.
Result<Budget> make_budget(const Machine& machine, const Settings& settings, const CpuPools& pools,
                           const Baseline& capacity, Diagnostics& warnings);

Allocatable allocatable_of(const Budget& budget);

// What the memory manager's `reservedMemory` must add up to: both reservations and the eviction threshold.
Quantity required_reserved_memory(const KubeletSettings& kubelet, std::uint64_t capacity_bytes);

// The weight, memory and pids of the pods cgroup.
std::vector<Desired> pods_limits(const Budget& budget);

const MaybeSetting<Quantity>& amount_for(const Amounts& amounts, Kind limit);

// The limit that a reservation becomes; nothing for a memory or pids amount of 0, which the kubelet does not write.
// Its subject is still to be set.
std::optional<Desired> limit_of(Kind limit, Quantity amount, const std::string& why);

}  // namespace coreward
