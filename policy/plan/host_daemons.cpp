#include "policy/plan/host_daemons.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "policy/plan/unknown.h"

namespace coreward {
namespace {

// The cpuset with which the plan confines a cgroup of the host, if it does.
Desired* confinement_of(Plan& plan, const Cgroup& cgroup) {
  return cgroup.is_of_host() ? plan.find(Kind::kCpus, cgroup.name.path) : nullptr;
}

// An affinity that has reserved CPUs and much of the machine only keeps a daemon off the rest, as the reserved pool
// does.
bool is_pin(const HostDaemon& affinity, const CpuPools& pools, const Machine& machine) {
  const CpuSet cpus = affinity.cpus & machine.online;
  if (pools.reserved.includes(cpus)) return false;
  if (!cpus.intersects(pools.reserved)) return true;
  const int most = cpus.includes(pools.reserved) ? machine.online.size() - 1 : machine.online.size();
  return 2 * cpus.size() <= most && !cpus.includes(pools.reserved | pools.shared);
}

// The scheduler goes on counting these CPUs. So a daemon that only keeps to a NUMA node, or one that would leave the
// pods less than a quarter of theirs, shares its CPUs with them as it did before.
void withhold_from_pods(Plan& plan, const Machine& machine, const CpuSet& in_use) {
  std::vector<HostDaemon> smallest_first = plan.daemons;
  std::ranges::stable_sort(smallest_first, {}, [](const HostDaemon& daemon) { return daemon.cpus.size(); });
  CpuPools& pools = plan.pools;
  const CpuSet& for_pods = pools.shared.empty() ? pools.isolated : pools.shared;
  for (const HostDaemon& daemon : smallest_first) {
    const auto is_whole = [&](const NumaNode& node) { return node.cpus.size() > 1 && node.cpus == daemon.cpus; };
    if (daemon.pins_itself && std::ranges::any_of(machine.nodes, is_whole)) continue;
    const CpuSet cpus = (daemon.cpus & machine.online) - pools.reserved;
    if (4 * (for_pods - pools.of_daemons - cpus).size() >= for_pods.size()) {
      pools.of_daemons |= cpus;
    } else if (plan.places_containers) {
      plan.warnings.push_back(
          {"daemon-shares-cpus", fmt::format("containers may get the CPUs {} of {}, since they would otherwise be left "
                                             "too few; pin it to fewer",
                                             cpus.str(), daemon.name())});
    }
  }
  pools.of_daemons -= in_use;
}

std::vector<HostDaemon> daemons_in(const HostUnits& units, const CpuPools& pools, const Machine& machine,
                                   const OwnSettings& own) {
  std::map<std::string, HostDaemon> by_cgroup;
  for (const HostDaemon& affinity : units.affinities) {
    // By now its threads tell better than our memory, unless they could not be told from the reserved pool's.
    const bool is_outdated = affinity.has_run_long && !affinity.cpus.includes(pools.reserved);
    if (is_outdated || !is_pin(affinity, pools, machine)) continue;
    HostDaemon& daemon = by_cgroup.try_emplace(affinity.cgroup, affinity).first->second;
    daemon.pins_itself = daemon.pins_itself || (affinity.pins_itself && !daemon.cpus.includes(affinity.cpus));
    daemon.cpus |= affinity.cpus;
  }
  std::vector<std::string> known;
  known.reserve(units.cgroups.size() + by_cgroup.size());
  for (const auto& [cgroup, cpuset] : units.cgroups) known.push_back(cgroup);
  for (const auto& [cgroup, daemon] : by_cgroup) known.push_back(cgroup);
  for (const std::string& pattern : own.leave_alone ? own.leave_alone->value : std::vector<std::string>()) {
    for (const std::string& cgroup : known) {
      if (!fits_glob(file_name_of(cgroup), pattern.c_str())) continue;
      HostDaemon& daemon = by_cgroup.try_emplace(cgroup, HostDaemon{cgroup}).first->second;
      daemon.is_left_alone = true;
      daemon.reason = own.leave_alone->origin;
    }
  }
  std::vector<HostDaemon> daemons;
  daemons.reserve(by_cgroup.size());
  for (auto& [cgroup, daemon] : by_cgroup) daemons.push_back(std::move(daemon));
  return daemons;
}

// Gives the cpuset the CPUs that the daemons below `above` need. Returns whether there are such daemons.
bool widen(Desired& want, std::string_view above, const std::vector<HostDaemon>& daemons, const Machine& machine) {
  bool is_widened = false;
  for (const HostDaemon& daemon : daemons) {
    if (!is_within(daemon.cgroup, above)) continue;
    const CpuSet cpus = daemon.is_left_alone ? machine.online : daemon.cpus & machine.online;
    if (!want.cpus().includes(cpus))
      want.reason += fmt::format(", and {} for {}", daemon.is_left_alone ? "any" : cpus.str(), daemon.name());
    std::get<CpuSet>(want.value) |= cpus;
    is_widened = true;
  }
  return is_widened;
}

// On v2 a cpuset binds all below it. So the slices above a daemon get its CPUs too, and each other unit in them gets
// the reserved pool for itself.
void spare_on_v2(Plan& plan, const std::vector<HostDaemon>& daemons, const HostUnits& units, const Machine& machine) {
  const auto holds_daemon = [&](const std::string& path) {
    return std::ranges::any_of(daemons, [&](const HostDaemon& daemon) { return is_within(daemon.cgroup, path); });
  };
  const auto is_in_daemon = [&](const std::string& path) {
    return std::ranges::any_of(daemons, [&](const HostDaemon& daemon) { return is_within(path, daemon.cgroup); });
  };
  std::map<std::string, Desired> beside;
  for (const Cgroup& cgroup : plan.cgroups) {
    Desired* const cpuset = confinement_of(plan, cgroup);
    if (cpuset == nullptr) continue;
    const Desired reserved = *cpuset;
    if (!widen(*cpuset, cgroup.name.path, daemons, machine)) continue;
    plan.open_slices.push_back(cgroup.name.path);
    for (const auto& [path, own] : units.cgroups) {
      const std::string parent = parent_of(path);
      if (!is_within(parent, cgroup.name.path) || !holds_daemon(parent) || is_in_daemon(path)) continue;
      holds_daemon(path) ? plan.open_slices.push_back(path) : (void)beside.emplace(path, reserved);
    }
  }
  for (const auto& [path, want] : beside) {
    if (plan.cgroup(path) == nullptr) {
      plan.add({.name = {path, file_name_of(path)}, .is_beside_daemon = true}, {want});
    } else if (plan.find(Kind::kCpus, path) == nullptr) {
      plan.desired.emplace_back(want).resource.subject = path;
    }
  }
}

// On v1 a process is in a cpuset only if we move it there or it is born there. So the daemons are not moved, and
// the cpuset of PID 1, in which they are born at their next start, gets their CPUs too.
void spare_on_v1(Plan& plan, const std::vector<HostDaemon>& daemons, const Machine& machine) {
  for (Cgroup& cgroup : plan.cgroups) {
    Desired* const cpuset = confinement_of(plan, cgroup);
    if (cpuset == nullptr) continue;
    if (cgroup.name.path != kInitScope) {
      plan.open_slices.push_back(cgroup.name.path);
    } else if (widen(*cpuset, "", daemons, machine)) {
      cgroup.is_beside_daemon = true;
    }
  }
}

void hold_host_cpusets(Plan& plan, const char* id, const std::string& why) {
  plan.restores_unlisted = false;
  for (const Cgroup& cgroup : plan.cgroups) {
    if (Desired* const cpuset = confinement_of(plan, cgroup)) cpuset->held_because = why;
  }
  plan.warnings.push_back({id, why});
}

}  // namespace

void spare_daemons(Plan& plan, const Machine& machine, const OwnSettings& own, Result<HostUnits> units,
                   const CpuSet& in_use) {
  const auto is_confined = [&](const Cgroup& cgroup) { return confinement_of(plan, cgroup) != nullptr; };
  const bool partitions_kubelets_cpus = plan.has_static_policy && plan.makes_partitions && own.quiet.is_enabled();
  if (!plan.places_containers && !partitions_kubelets_cpus && std::ranges::none_of(plan.cgroups, is_confined)) return;
  if (!units)
    return hold_host_cpusets(plan, kNodeUnreadable,
                             units.error().message + ", so a pinned daemon could lose its CPUs to a new cpuset");
  if (const CpuSet& cpus = units->of_every_service; !cpus.empty() && !cpus.intersects(plan.pools.reserved)) {
    return hold_host_cpusets(plan, "host-cpusets-held",
                             fmt::format("a drop-in in service.d gives every service CPUAffinity={}, with which "
                                         "none could start on the reserved CPUs; remove it",
                                         cpus.str()));
  }
  // A unit that somebody else has confined needs nothing from us.
  std::erase_if(units->cgroups,
                [&](const auto& unit) { return !unit.second.empty() && plan.pools.reserved.includes(unit.second); });
  plan.daemons = daemons_in(*units, plan.pools, machine, own);
  withhold_from_pods(plan, machine, in_use);
  // A unit that is to be left alone may start at any moment, and pin itself at once.
  std::vector<HostDaemon> expected = plan.daemons;
  for (const std::string& pattern : own.leave_alone ? own.leave_alone->value : std::vector<std::string>())
    expected.push_back({.cgroup = fmt::format("{}/{}", kSystemSlice, pattern), .is_left_alone = true});
  if (expected.empty()) return;
  plan.version == CgroupVersion::kV1 ? spare_on_v1(plan, expected, machine)
                                     : spare_on_v2(plan, expected, *units, machine);
}

}  // namespace coreward
