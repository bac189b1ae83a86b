#pragma once

#include <map>
#include <string>
#include <vector>

#include "policy/plan/plan.h"
#include "topology/machine.h"

// A daemon that is pinned outside the reserved CPUs, as OVS-DPDK and ptp4l are, keeps its CPUs while the rest of the
// host is confined.
namespace coreward {

// What the node shows of the host's units.
struct HostUnits {
  // Each affinity that a unit's files set, that a thread has and did not inherit, or that we remember. A unit may have
  // several, and not each is a pin.
  std::vector<HostDaemon> affinities;
  CpuSet of_every_service;                // from a drop-in in service.d
  std::map<std::string, CpuSet> cgroups;  // of the units that run, each with the cpuset that somebody else gave it
};

// `in_use` are the CPUs of running containers that must not move. Where the units are unknown, the host's cpusets are
// held back.
void spare_daemons(Plan& plan, const Machine& machine, const OwnSettings& own, Result<HostUnits> units,
                   const CpuSet& in_use);

}  // namespace coreward
