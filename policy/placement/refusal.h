#pragma once

#include <map>
#include <string>

#include "policy/placement/pick_topology.h"

namespace coreward {

// Why a container gets no CPUs.
struct Refusal {
  std::string reason;  // the kubelet's name for it, where it has one
  std::string detail;
  std::string remedy{};          // what would make it fit
  std::map<int, CpuSet> free{};  // the CPUs that it could have had, by NUMA node

  std::string str() const { return reason + ": " + detail; }
  // "node 0: 2 (2-3), node 1: 0".
  std::string free_text() const;
  // The detail, the free CPUs and the remedy, as one line.
  std::string message() const;
};

template <class T>
using Granted = tl::expected<T, Refusal>;

inline tl::unexpected<Refusal> admission_error(std::string reason, std::string detail, std::string remedy = "") {
  return tl::unexpected(Refusal{std::move(reason), std::move(detail), std::move(remedy)});
}

// The remedy when only `room` of the `count` CPUs are free. `where` is empty, or like " on NUMA node 1".
std::string free_more_or_ask_less(int count, int room, const std::string& where);
tl::unexpected<Refusal> too_few_cpus(std::string reason, int count, int room);
Refusal with_free_cpus(Refusal refusal, const PickTopology& topology, const CpuSet& available);

}  // namespace coreward
