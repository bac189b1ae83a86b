#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/plan/placement.h"

// What a change does to the running containers that have CPUs of their own, before it or after.
namespace coreward {

struct Move {
  std::string namespace_name;
  std::string pod;
  std::string container;
  CpuSet from;
  std::optional<CpuSet> to;  // unknown where the kubelet will choose
  bool loses_own_cpus = true;

  // "default/web/app", printable.
  std::string label() const;
};
using Moves = std::vector<Move>;

// In the order of their names. It asks the same ledger as the service does, so `to` is what the service would choose.
Moves moves_under(const Plan& plan, const Machine& machine, const Settings& settings, const Placement& placement);

}  // namespace coreward
