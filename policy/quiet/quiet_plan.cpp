#include "policy/quiet/quiet_plan.h"

#include <fmt/format.h>

#include "policy/quiet/quiet_planner.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// The kernel's default is 1.
constexpr std::uint64_t kStatSeconds = 60;
// The kernel's default is 5000.
constexpr std::uint64_t kProbeMilliseconds = 60000;

void choose_cpus(QuietPlanner& planner) {
  const Pools& pools = planner.plan.pools;
  const Machine& machine = planner.machine;
  const QuietSettings& settings = planner.settings;
  const Result<CpuOwners>& owners = planner.owners;
  CpuSet& quiet = planner.quiet;
  if (settings.is_enabled()) {
    // StarlingX's kubelet also lists its platform pods, which are on the reserved CPUs.
    quiet = (machine.isolated_online_or_not() | (owners ? owners->exclusive : CpuSet())) - pools.reserved;
    if (!owners) planner.leave_alone({}, owners.error());
    planner.found.owners_are_known = owners.has_value();
  }
  if (quiet.includes(machine.online)) {
    const int last = machine.online.lowest();
    quiet.erase(last);
    planner.warn("quiet-no-housekeeping",
                 fmt::format("every online CPU is exclusive or isolated, so CPU {} keeps the kernel's work", last));
  }
  planner.avoided = quiet;
  if (settings.is_enabled() && settings.housekeeping && settings.housekeeping->value == Housekeeping::kReserved) {
    if (!pools.reserved.empty()) planner.avoided = machine.present - pools.reserved;
    if (pools.reserved.empty())
      planner.warn(
          "quiet-no-housekeeping",
          settings.housekeeping->origin + ": no reserved CPU is online, so the shared CPUs keep the kernel's work");
  }
  planner.found.cpus = quiet & machine.online;
  planner.found.housekeeping = machine.online - planner.avoided;
}

MaskRule plain_rule(const QuietPlanner& planner, const CpuSet& avoided) {
  return {.avoided = avoided, .choices = [&](const CpuSet& earlier) { return planner.narrowed(earlier); }};
}

// An empty mask means that the feature is off, and stays so.
void keep_file_off(QuietPlanner& planner, const Resource& file, const MaskRule& rule, const std::string& reason) {
  if (planner.is_unreadable(file)) return planner.leave_alone({}, planner.node.values.at(file).error());
  const CpuSet now = cpus_in(planner.value_of(file).value_or(""));
  if (!now.empty()) {
    planner.keep_off(file, now, rule, reason);
  } else if (planner.log.find(file) != nullptr) {
    planner.want({.resource = file, .restoring = true});
  }
}

void plan_workqueues(QuietPlanner& planner) {
  keep_file_off(planner, {Kind::kWorkqueueCpus}, plain_rule(planner, planner.avoided), "unbound workqueues");
}

// kswapd and kcompactd belong to a NUMA node, and stay on it if it has a housekeeping CPU.
std::vector<CpuSet> choices_for_thread(const QuietPlanner& planner, const CpuSet& earlier) {
  CpuSet nearby;
  for (const NumaNode& node : planner.machine.nodes) {
    if (node.cpus.intersects(earlier)) nearby |= node.cpus & planner.found.housekeeping;
  }
  return earlier.intersects(planner.found.housekeeping) || nearby.empty() ? planner.narrowed(earlier)
                                                                          : std::vector{nearby};
}

void plan_kernel_threads(QuietPlanner& planner) {
  const Result<std::vector<KernelThread>>& threads = planner.node.kernel_threads;
  if (!threads) return planner.leave_alone({Kind::kThreadAffinity}, threads.error());
  // Making or ending a partition rewrites the mask of every kernel thread.
  const MaskRule rule{.avoided = planner.avoided,
                      .choices = [&](const CpuSet& earlier) { return choices_for_thread(planner, earlier); },
                      .changes_are_deliberate = !planner.log.has(Kind::kPartition)};
  for (const auto& [process, allowed] : *threads) {
    const Resource id = Resource::of_process(Kind::kThreadAffinity, process.pid, process.start_ticks);
    const UndoEntry* known = planner.log.find(id);
    Desired& want = planner.keep_off(id, allowed, rule, printable(process.name));
    const bool is_refused = known != nullptr && !known->refusal.empty();
    if (is_refused && allowed.intersects(planner.found.cpus)) planner.note_unmoved(known->refusal, want.reason);
    // The kernel leaves somebody else's partition out of any mask that we set.
    const bool is_as_wide_as_can_be =
        !want.restoring && planner.node.schedulable && !allowed.intersects(planner.avoided) &&
        has_same_effect(want.value, allowed, *planner.node.schedulable - planner.quiet) && rule.changes_are_deliberate;
    if (is_refused || is_as_wide_as_can_be) want.value = allowed;
  }
}

void plan_rps(QuietPlanner& planner) {
  const Result<std::vector<std::string>>& queues = planner.node.receive_queues;
  if (!queues) return planner.leave_alone({Kind::kRpsCpus}, queues.error());
  for (const std::string& queue : *queues) {
    keep_file_off(planner, {Kind::kRpsCpus, queue}, plain_rule(planner, planner.avoided), "receive packet steering");
  }
}

// It watches each CPU from that CPU, so the shared ones keep it even where they do no housekeeping.
void plan_watchdog(QuietPlanner& planner) {
  const auto choices = [&](const CpuSet& earlier) {
    return (earlier - planner.quiet).empty() ? planner.narrowed(earlier) : std::vector{earlier - planner.quiet};
  };
  keep_file_off(planner, {Kind::kWatchdogCpus}, {.avoided = planner.quiet, .choices = choices}, "the lockup watchdog");
}

// A longer interval stays. Whatever somebody sets meanwhile is the one to return to.
void lengthen(QuietPlanner& planner, const Resource& interval, std::uint64_t least, const std::string& reason) {
  Desired* const desired = planner.found.cpus.empty() ? nullptr : planner.set(interval, least, reason);
  if (desired == nullptr) return;
  const UndoEntry* const entry = planner.log.find(interval);
  if (entry != nullptr && !is_among(entry->written, desired->seen)) desired->earlier = desired->seen;
  const auto* const earlier = desired->earlier ? std::get_if<std::uint64_t>(&*desired->earlier) : nullptr;
  if (earlier != nullptr && *earlier > least) desired->value = *earlier;
}

void plan_vmstat(QuietPlanner& planner) {
  lengthen(planner, {Kind::kStatInterval}, kStatSeconds, "seconds between each CPU's vmstat updates");
}

// neigh_managed_work runs even where no entry is managed, and stays on the CPU that first ran it at boot. Nothing
// moves it, so it is made rare.
void plan_neighbour_probes(QuietPlanner& planner) {
  for (const char* protocol : kNeighbourProtocols) {
    lengthen(planner, {Kind::kProbeInterval, protocol}, kProbeMilliseconds,
             fmt::format("milliseconds between probes of managed {} neighbours", protocol));
  }
}

// An idle CPU hands its timers to a busy one, such as a pinned CPU, where a periodic timer then stays. But the same
// feature takes timers off nohz_full CPUs, whose tick would start again without it.
void plan_timers(QuietPlanner& planner) {
  if (!planner.found.cpus.empty() && !planner.machine.nohz_full.intersects(planner.found.cpus))
    planner.set({Kind::kTimerMigration}, std::uint64_t{0}, "idle CPUs keep their timers");
}

// From Linux 6.9 a busy CPU runs the timers of idle ones whatever kernel.timer_migration says, which then governs only
// high-resolution timers. See https://github.com/torvalds/linux/blob/master/kernel/time/timer_migration.c.
bool busy_cpus_pull_timers(const QuietInputs& node) {
  return node.kernel_version && *node.kernel_version >= KernelVersion(6, 9);
}

// The default leaves out what would change a setting of the whole node for nothing.
bool is_moved(QuietItem item, const QuietSettings& settings, const QuietInputs& node) {
  const bool has_no_effect = (item == QuietItem::kTimers && busy_cpus_pull_timers(node)) ||
                             (item == QuietItem::kWatchdog && node.watchdog_is_off);
  return settings.is_enabled() && settings.moves(item) && (settings.move || !has_no_effect);
}

}  // namespace

void plan_quiet(Plan& plan, const Machine& machine, const QuietSettings& settings, const Result<CpuOwners>& owners,
                const PartitionCandidates& candidates, const QuietInputs& node, const UndoLog& log) {
  QuietPlanner planner{plan, machine, settings, owners, node, log};
  planner.found.is_enabled = settings.is_enabled();
  choose_cpus(planner);
  plan_partitions(planner, candidates);
  plan_tuning(planner);
  plan_interrupts(planner);
  const auto add = [&](QuietItem item, Kind kind, void (*rule)(QuietPlanner&)) {
    const bool moves = is_moved(item, settings, node);
    const bool is_logged = planner.log.has(kind);
    if ((!moves && !is_logged) || !planner.is_ours(item, {kind})) return;
    // With no CPU to avoid, a rule gives back what the log holds. `add_undo` does that for an item that left the list.
    if (planner.avoided.empty() ? is_logged : moves) rule(planner);
  };
  add(QuietItem::kWorkqueues, Kind::kWorkqueueCpus, plan_workqueues);
  add(QuietItem::kKernelThreads, Kind::kThreadAffinity, plan_kernel_threads);
  add(QuietItem::kRps, Kind::kRpsCpus, plan_rps);
  add(QuietItem::kWatchdog, Kind::kWatchdogCpus, plan_watchdog);
  add(QuietItem::kVmstat, Kind::kStatInterval, plan_vmstat);
  add(QuietItem::kTimers, Kind::kTimerMigration, plan_timers);
  add(QuietItem::kNeighbourProbes, Kind::kProbeInterval, plan_neighbour_probes);
  if (!planner.found.cpus.empty()) {
    planner.note_unmoved("each CPU has its own", "threads such as ksoftirqd, kworker and migration");
    if (!machine.nohz_full.includes(planner.found.cpus))
      planner.note_unmoved("only the boot arguments nohz_full and rcu_nocbs end them",
                           "the timer tick and RCU callbacks");
  }
  for (const auto& [resource, now] : node.values) {
    if (!now && log.find(resource) != nullptr && !planner.found.left_alone.contains(resource.kind))
      planner.leave_alone({}, now.error());
  }
}

}  // namespace coreward
