#pragma once

#include <string>
#include <vector>

#include "policy/plan/node_plan.h"
#include "topology/machine.h"

// A daemon that is pinned outside the reserved CPUs, as OVS-DPDK and ptp4l are, keeps its CPUs while the rest of the
// host is confined.
namespace coreward {

// What the node shows of the host's units.
struct HostUnits {
  // Each affinity that a unit's files set, that a thread has and did not inherit, or that we remember. A unit may have
  // several, and not each is a pin.
  std::vector<HostDaemon> affinities;
  CpuSet of_every_service;           // from a drop-in in service.d
  std::vector<std::string> cgroups;  // of the units that run, less those that somebody has confined already
};

// Whether pinned daemons matter to this plan.
bool confines_or_places(const NodePlan& plan);

// `in_use` are the CPUs of running containers that must not move. Where the units are unknown, the host's cpusets are
// held back.
void spare_daemons(NodePlan& plan, const Machine& machine, const OwnSettings& own, const Result<HostUnits>& units,
                   const CpuSet& in_use);

}  // namespace coreward
