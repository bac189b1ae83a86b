#pragma once

#include <vector>

#include "policy/plan/budget.h"
#include "policy/plan/plan.h"

namespace coreward {

// What planning the host's cgroups depends on.
struct HostInput {
  const Settings& settings;
  const CpuPools& pools;
  const Budget& budget;
  Naming naming;
  CgroupName pods;
};

// The cgroup that somebody named for a reservation. The kubelet's name wins where the kubelet enforces it.
Result<MaybeSetting<CgroupName>> reserved_cgroup(const OwnReservation& own, const KubeletReservation& kubelet,
                                                 Naming naming);

// The cgroup that kube-reserved or system-reserved is meant for: the named one, or else system.slice for
// system-reserved. Its path is empty if the settings tell of none.
CgroupName home_of_reservation(Role role, const Settings& settings, Naming naming);

// A cgroup that a configuration or systemd gives a role.
struct NamedCgroup {
  Role role = Role::kPinned;
  CgroupName name;
  std::string origin;  // empty if nobody named it
  bool kubelet_needs = false;
};

// All of them. A plan leaves out a cgroup that has nothing to enforce, and a broken node may have no plan.
std::vector<NamedCgroup> named_cgroups(const Settings& settings, Naming naming, const CgroupName& pods);

// Whether the reservation's cgroup is confined to the reserved pool.
bool pins(const OwnReservation& own, const CpuPools& pools);

// Adds kube-reserved, system-reserved and the `also_pin` cgroups, in that order. It leaves out those with nothing to
// do.
Result<void> plan_host_cgroups(const HostInput& input, Plan& plan);

}  // namespace coreward
