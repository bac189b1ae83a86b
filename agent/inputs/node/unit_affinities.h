#pragma once

#include <set>
#include <string>
#include <vector>

#include "policy/plan/plan.h"
#include "topology/base/root.h"
#include "topology/machine.h"

namespace coreward {

// What systemd's files say of the CPUs of the host's services, whether or not those run.
struct UnitAffinities {
  std::vector<HostDaemon> services;  // each that has CPUAffinity=, or on cgroup v2 AllowedCPUs=
  CpuSet of_every_service;           // from service.d
  CpuSet of_manager;                 // from system.conf or the boot arguments
  std::set<std::string> installed;   // the name of every service and template
  std::set<std::string> folders;     // the folders to watch for changes to the above
};

Result<UnitAffinities> read_unit_affinities(const Root& root, const Machine& machine, CgroupVersion version);

// "a@.service" for "a@b.service", and the name itself for a unit that is no instance.
std::string template_of(const std::string& unit);

}  // namespace coreward
