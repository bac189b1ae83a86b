#include "agent/inputs/node/host_units.h"

#include <algorithm>

#include <fmt/core.h>

#include "agent/state/daemons_file.h"
#include "cgroupfs/cgroup_files.h"
#include "cgroupfs/files.h"
#include "cgroupfs/pinned_threads.h"
#include "cgroupfs/state_file.h"
#include "topology/process.h"

namespace coreward {
namespace {

constexpr const char* kPinsItself = "it has pinned itself";

constexpr std::uint64_t kMinuteInTicks = 6000;

std::uint64_t start_of_process(const Node& node, int pid) {
  return read_process(node.root, pid).value_or(Process()).start_ticks;
}

// Of its oldest process. Nothing while it does not run.
std::optional<std::uint64_t> start_of_unit(const Node& node, const std::string& cgroup) {
  const std::string list =
      CgroupFiles{node.root, node.hierarchy, cgroup}.text(Controller::kSystemd, "cgroup.procs").value_or("");
  std::optional<std::uint64_t> first;
  for (const std::string_view word : words(list)) {
    const std::uint64_t start = start_of_process(node, parse_integer<int>(word).value_or(0));
    if (start != 0) first = std::min(start, first.value_or(start));
  }
  return first;
}

// A process that came long after the unit's first is a job, such as one of cron's, and tells nothing of the next start.
bool started_with_its_unit(const Node& node, const PinnedThread& thread) {
  const std::optional<std::uint64_t> first = start_of_unit(node, thread.cgroup);
  return !first || start_of_process(node, thread.process) <= *first + kMinuteInTicks;
}

// By then it has had time to pin itself, so its threads tell better than our memory.
bool has_run_for_half_an_hour(const Node& node, const std::string& cgroup) {
  const std::string uptime = node.root.attribute("/proc/uptime").value_or("");
  const std::uint64_t seconds = parse_integer<std::uint64_t>(split(uptime, '.').front()).value_or(0);
  const std::optional<std::uint64_t> first = start_of_unit(node, cgroup);
  return first && *first + 30 * kMinuteInTicks < seconds * 100;
}

// A template's affinity is that of each of its instances.
void add_instances(HostUnits& units) {
  for (const HostDaemon& affinity : std::vector(units.affinities)) {
    for (const auto& [cgroup, cpuset] : units.cgroups) {
      if (cgroup == affinity.cgroup || template_of(cgroup) != affinity.cgroup) continue;
      units.affinities.emplace_back(affinity).cgroup = cgroup;
    }
  }
}

// No thread in these can be pinned outside the reserved CPUs, which spares reading them.
std::vector<std::string> confined_cgroups(const Node& node, const Inputs& inputs) {
  std::vector<std::string> confined;
  Baseline baseline = inputs.last ? inputs.last->capacity : Baseline::of(node.machine);
  Diagnostics unheeded;
  const CpuSet reserved = divide_cpus(node.machine, inputs.settings, baseline, unheeded).value_or(CpuPools()).reserved;
  for (const std::string& cgroup : node.hierarchy.is_v1() ? std::set<std::string>() : possible_host_cgroups(inputs)) {
    const std::optional<CpuSet> cpus = CgroupFiles{node.root, node.hierarchy, cgroup}.effective_cpus();
    if (cpus && reserved.includes(*cpus)) confined.push_back(cgroup);
  }
  return confined;
}

// A capture has no unit files, so there nothing is forgotten.
bool still_exists(const Node& node, const std::string& cgroup, const UnitAffinities& files) {
  const std::string unit = file_name_of(cgroup);
  return node.root.is_capture() || files.installed.contains(template_of(unit)) ||
         node.root.exists("/run/systemd/transient/" + unit) || node.root.exists("/run/systemd/generator.late/" + unit);
}

Result<void> add_threads(const Node& node, const Inputs& inputs, const UnitAffinities& files,
                         std::vector<std::string> cpusets, HostUnits& units) {
  std::ranges::copy(possible_host_cgroups(inputs), std::back_inserter(cpusets));
  const std::vector<std::string> confined = confined_cgroups(node, inputs);
  std::vector<std::string> free;
  for (const auto& [unit, cpuset] : units.cgroups) {
    const auto holds_it = [&path = unit](const std::string& above) { return is_within(path, above); };
    if (!unit.ends_with(".mount") && std::ranges::none_of(confined, holds_it)) free.push_back(unit);
  }
  if (free.empty()) return {};
  const std::vector<CpuSet> inherited{node.machine.online, files.of_manager, files.of_every_service};
  const std::vector<PinnedThread> threads =
      TRY(find_pinned_threads(node.root, node.hierarchy, free, cpusets, inherited));
  for (const PinnedThread& thread : threads) {
    const bool lasts = thread.cgroup.ends_with(".service") && started_with_its_unit(node, thread);
    units.affinities.push_back({.cgroup = thread.cgroup,
                                .cpus = thread.cpus & node.machine.online,
                                .reason = lasts ? kPinsItself : fmt::format("its process {} is pinned", thread.process),
                                .pins_itself = lasts});
  }
  return {};
}

}  // namespace

Result<HostUnits> read_host_units(const Node& node, const Inputs& inputs) {
  if (!node.unit_affinities)
    node.unit_affinities = read_unit_affinities(node.root, node.machine, node.hierarchy.version());
  if (!*node.unit_affinities) return Failure(node.unit_affinities->error());
  const UnitAffinities& files = **node.unit_affinities;
  HostUnits units{.affinities = files.services, .of_every_service = files.of_every_service, .cgroups = {}};

  // A damaged file is as good as none, and the next save keeps it.
  Result<std::vector<HostDaemon>> remembered = load_daemons(node.root);
  if (!remembered && !is_damage(remembered.error())) return Failure(remembered.error());
  for (HostDaemon& daemon : remembered.value_or(std::vector<HostDaemon>())) {
    daemon.has_run_long = has_run_for_half_an_hour(node, daemon.cgroup);
    if (still_exists(node, daemon.cgroup, files)) units.affinities.push_back(std::move(daemon));
  }
  for (const std::string& cgroup : TRY(list_host_units(node.root, node.hierarchy))) units.cgroups[cgroup];
  add_instances(units);
  const std::vector<std::string> ours = inputs.undo ? host_cpusets_in(*inputs.undo) : std::vector<std::string>();
  TRY(add_threads(node, inputs, files, ours, units));
  if (units.affinities.empty() && !node.own().leave_alone) return units;

  // Only a file system in user space leaves a process in its mount's cgroup.
  std::erase_if(units.cgroups, [&](const auto& unit) {
    return unit.first.ends_with(".mount") &&
           CgroupFiles{node.root, node.hierarchy, unit.first}.text(Controller::kSystemd, "cgroup.procs") == "";
  });
  Result<void> is_legible;
  for (auto& [cgroup, cpuset] : units.cgroups) {
    if (!is_among(ours, cgroup))
      cpuset = CgroupFiles{node.root, node.hierarchy, cgroup, &is_legible}.cpuset("cpuset.cpus").value_or(CpuSet());
  }
  TRY(is_legible);
  return units;
}

Result<void> remember_daemons(Kernel& kernel, const Plan& plan) {
  if (!plan.restores_unlisted) return {};
  std::vector<HostDaemon> daemons;
  for (const HostDaemon& daemon : plan.daemons) {
    if (daemon.pins_itself && !daemon.is_left_alone)
      daemons.push_back({.cgroup = daemon.cgroup, .cpus = daemon.cpus, .reason = kPinsItself, .pins_itself = true});
  }
  if (load_daemons(kernel.root()) == daemons) return {};
  return save_state(kernel, kDaemonsFile, format_daemons(daemons));
}

}  // namespace coreward
