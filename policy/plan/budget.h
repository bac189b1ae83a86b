#pragma once

#include <array>
#include <vector>

#include "policy/plan/node_plan.h"
#include "policy/settings.h"

namespace coreward {

// The limits that come from an amount.
inline constexpr std::array kAmountAttributes{Attribute::kCpuWeight, Attribute::kMemory, Attribute::kPids};

// The node's capacity and what is set aside from it: all that the kubelet's arithmetic depends on.
struct Budget {
  Baseline capacity;
  Amounts kube;
  Amounts system;
  EvictionThreshold eviction;
  std::uint64_t huge_page_bytes = 0;
  bool limits_pods = true;
  bool from_kubelet = false;
  bool huge_pages_are_known = true;
};

// From the kubelet's configuration if there is one. Otherwise from our TOML, as a kubelet that agreed with it would
// be configured. Refuses reservations that exceed the capacity or leave pods no CPU.
Result<Budget> make_budget(const Machine& machine, const Settings& settings, const CpuPools& pools,
                           const Baseline& capacity, Warnings& warnings);

Allocatable allocatable_of(const Budget& budget);

// What the memory manager's `reservedMemory` must add up to: both reservations and the eviction threshold.
Quantity memory_held_back(const KubeletSettings& kubelet, std::uint64_t capacity_bytes);

// The weight, memory and pids of the pods cgroup.
std::vector<WantedValue> pods_limits(const Budget& budget);

// The field of Amounts that a weight, memory or pids limit comes from.
const MaybeSetting<Quantity>& amount_for(const Amounts& amounts, Attribute limit);

// The limit that a reservation becomes; nothing for a memory or pids amount of 0, which the kubelet does not write.
std::optional<WantedValue> limit_of(Attribute limit, Quantity amount, const std::string& why);

}  // namespace coreward
