#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/cgroup_name.h"
#include "policy/placement/ledger.h"
#include "topology/base/root.h"

namespace coreward {

inline constexpr const char* kPlacementFile = "/run/coreward/placement.json";

struct LiftedQuota {
  CgroupName cgroup;
  std::int64_t milli = 0;

  bool operator==(const LiftedQuota&) const = default;
};
using LiftedQuotas = std::map<std::string, LiftedQuota>;  // by path

// What the service knows of containers. It is for `status`, `revert` and the service's next start, and never the
// authority: the runtime is.
struct PlacementState {
  int pid = 0;           // of the service that saved it
  std::string inactive;  // why nothing is being placed; empty while all is well
  CpuSet reserved;
  CpuSet free;
  Ledger::Pods pods;
  std::vector<CgroupName> cgroups;  // each whose cpuset is ours
  std::uint64_t unplaced = 0;       // containers that started while we were away
  std::uint64_t refused = 0;
  LiftedQuotas lifted{};
  std::uint64_t start_ticks = 0;  // of that process, since ids are reused; 0 if unknown

  CpuSet exclusive() const;
  const CpuSet& cpus_of(const Ledger::Pod& pod, const Ledger::Container& container) const;
  std::size_t containers_in(Pool pool) const;
  std::int64_t infrastructure_milli() const;
  bool operator==(const PlacementState&) const = default;
};

std::string format_placement(const PlacementState& state);
Result<PlacementState> parse_placement(std::string_view text);
// Nothing where placement has not run since the boot.
Result<std::optional<PlacementState>> load_placement(const Root& root);
// For `status`, on a node where placement should be running.
PlacementState placement_status(const Root& root, Warnings& warnings);

}  // namespace coreward
