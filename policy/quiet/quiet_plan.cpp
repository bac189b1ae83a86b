#include "policy/quiet/quiet_plan.h"

#include <fmt/format.h>

#include "policy/quiet/tunable_planner.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// In seconds. The kernel's default is 1.
constexpr int kStatInterval = 60;
// In milliseconds. The kernel's default is 5000.
constexpr int kProbeInterval = 60000;

void choose_cpus(TunablePlanner& planner, const Pools& pools) {
  const Machine& machine = planner.machine;
  const QuietSettings& settings = planner.settings;
  const Result<CpuOwners>& owners = planner.node.owners;
  CpuSet& quiet = planner.quiet;
  if (settings.is_enabled()) {
    // StarlingX's kubelet also lists its platform pods, which are on the reserved CPUs.
    quiet = (machine.isolated_online_or_not() | (owners ? owners->exclusive : CpuSet())) - pools.reserved;
    if (!owners) planner.leave_alone({}, owners.error());
    planner.plan.owners_are_known = owners.has_value();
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
  planner.plan.cpus = quiet & machine.online;
  planner.plan.housekeeping = machine.online - planner.avoided;
}

MaskRule plain_rule(const TunablePlanner& planner, const CpuSet& avoided) {
  return {.avoided = avoided, .choices = [&](const CpuSet& earlier) { return planner.narrowed(earlier); }};
}

// An empty mask means that the feature is off, and stays so.
void keep_file_off(TunablePlanner& planner, const TunableId& id, const MaskRule& rule, const std::string& reason) {
  const CpuSet actual = CpuSet::parse(planner.read(id).value_or("")).value_or(CpuSet());
  if (actual.empty()) return planner.forget(id);
  planner.keep_off(id, actual, rule, reason);
}

void plan_workqueues(TunablePlanner& planner) {
  keep_file_off(planner, {.tunable = Tunable::kWorkqueueCpus}, plain_rule(planner, planner.avoided),
                "unbound workqueues");
}

// kswapd and kcompactd belong to a NUMA node, and stay on it if it has a housekeeping CPU.
std::vector<CpuSet> choices_for_thread(const TunablePlanner& planner, const CpuSet& earlier) {
  CpuSet nearby;
  for (const NumaNode& node : planner.machine.nodes) {
    if (node.cpus.intersects(earlier)) nearby |= node.cpus & planner.plan.housekeeping;
  }
  return earlier.intersects(planner.plan.housekeeping) || nearby.empty() ? planner.narrowed(earlier)
                                                                         : std::vector{nearby};
}

void plan_kernel_threads(TunablePlanner& planner) {
  const Result<std::vector<KernelThread>> threads = planner.node.kernel_threads();
  if (!threads) return planner.leave_alone({Tunable::kThreadAffinity}, threads.error());
  // Making or ending a partition rewrites the mask of every kernel thread.
  const MaskRule rule{.avoided = planner.avoided,
                      .choices = [&](const CpuSet& earlier) { return choices_for_thread(planner, earlier); },
                      .changes_are_deliberate = !planner.has_recorded(Tunable::kPartition)};
  for (const auto& [process, allowed] : *threads) {
    const TunableId id = TunableId::of_process(Tunable::kThreadAffinity, process.pid, process.start_ticks);
    const RecordedTunable* known = planner.recorded(id);
    WantedTunable& want = planner.keep_off(id, allowed, rule, printable(process.name));
    const bool is_refused = known != nullptr && !known->refusal.empty();
    if (is_refused && allowed.intersects(planner.plan.cpus)) planner.note_unmoved(known->refusal, want.reason);
    // The kernel leaves somebody else's partition out of any mask that we set.
    const bool is_as_wide_as_can_be =
        !want.restoring && planner.node.schedulable && !allowed.intersects(planner.avoided) &&
        is_same_value(id.tunable, want.value, want.actual, *planner.node.schedulable - planner.quiet) &&
        rule.changes_are_deliberate;
    if (is_refused || is_as_wide_as_can_be) want.value = want.actual;
  }
}

void plan_rps(TunablePlanner& planner) {
  const Result<std::vector<std::string>> queues = planner.node.receive_queues();
  if (!queues) return planner.leave_alone({Tunable::kRpsCpus}, queues.error());
  for (const std::string& queue : *queues) {
    keep_file_off(planner, {.tunable = Tunable::kRpsCpus, .subject = queue}, plain_rule(planner, planner.avoided),
                  "receive packet steering");
  }
}

// It watches each CPU from that CPU, so the shared ones keep it even where they do no housekeeping.
void plan_watchdog(TunablePlanner& planner) {
  const auto choices = [&](const CpuSet& earlier) {
    return (earlier - planner.quiet).empty() ? planner.narrowed(earlier) : std::vector{earlier - planner.quiet};
  };
  keep_file_off(planner, {.tunable = Tunable::kWatchdogCpus}, {.avoided = planner.quiet, .choices = choices},
                "the lockup watchdog");
}

// A longer interval stays. Whatever somebody sets meanwhile is the one to return to.
void lengthen(TunablePlanner& planner, const TunableId& id, int least, const std::string& reason) {
  if (planner.plan.cpus.empty() || !planner.set(id, "", reason)) return;
  WantedTunable& want = planner.plan.tunables.back();
  const RecordedTunable* known = planner.recorded(id);
  if (known != nullptr && !is_among(known->written, want.actual)) want.earlier = want.actual;
  want.value = std::to_string(std::max(least, parse_integer<int>(want.earlier).value_or(0)));
}

void plan_vmstat(TunablePlanner& planner) {
  lengthen(planner, {.tunable = Tunable::kStatInterval}, kStatInterval, "seconds between each CPU's vmstat updates");
}

// neigh_managed_work runs even where no entry is managed, and stays on the CPU that first ran it at boot. Nothing
// moves it, so it is made rare.
void plan_neighbour_probes(TunablePlanner& planner) {
  for (const char* protocol : kNeighbourProtocols) {
    lengthen(planner, {.tunable = Tunable::kProbeInterval, .subject = protocol}, kProbeInterval,
             fmt::format("milliseconds between probes of managed {} neighbours", protocol));
  }
}

// An idle CPU hands its timers to a busy one, such as a pinned CPU, where a periodic timer then stays. But the same
// feature takes timers off nohz_full CPUs, whose tick would start again without it.
void plan_timers(TunablePlanner& planner) {
  if (!planner.plan.cpus.empty() && !planner.machine.nohz_full.intersects(planner.plan.cpus))
    planner.set({.tunable = Tunable::kTimerMigration}, "0", "idle CPUs keep their timers");
}

// From Linux 6.9 a busy CPU runs the timers of idle ones whatever kernel.timer_migration says, which then governs only
// high-resolution timers. See https://github.com/torvalds/linux/blob/master/kernel/time/timer_migration.c.
bool busy_cpus_pull_timers(const QuietEvidence& node) {
  return node.kernel_version && *node.kernel_version >= KernelVersion(6, 9);
}

// The default leaves out what would change a setting of the whole node for nothing.
bool is_moved(QuietItem item, const QuietSettings& settings, const QuietEvidence& node) {
  const bool has_no_effect = (item == QuietItem::kTimers && busy_cpus_pull_timers(node)) ||
                             (item == QuietItem::kWatchdog && node.watchdog_is_off);
  return settings.is_enabled() && settings.moves(item) && (settings.move || !has_no_effect);
}

}  // namespace

std::string Unmoved::str() const {
  constexpr std::size_t kMostNames = 8;
  const std::span shown(names.data(), std::min(names.size(), kMostNames));
  const std::string more = shown.size() < names.size() ? fmt::format(" and {} more", names.size() - shown.size()) : "";
  return fmt::format("{}{}: {}", fmt::join(shown, ", "), more, reason);
}

std::string QuietPlan::headline() const {
  if (!owners_are_known) return "Quiet CPUs: unknown" + (cpus.empty() ? "" : ", but for the isolated " + cpus.str());
  return fmt::format("Quiet CPUs: {}; housekeeping CPUs: {}", cpus.shown(), housekeeping.shown());
}

QuietPlan plan_quiet(const Machine& machine, const Pools& pools, const QuietSettings& settings,
                     const QuietEvidence& node, const Record& record) {
  TunablePlanner planner(machine, settings, node, record);
  choose_cpus(planner, pools);
  plan_tuning(planner);
  plan_interrupts(planner);
  const auto add = [&](QuietItem item, Tunable tunable, void (*rule)(TunablePlanner&)) {
    const bool moves = is_moved(item, settings, node);
    const bool has_recorded = planner.has_recorded(tunable);
    if ((!moves && !has_recorded) || !planner.is_ours(item, {tunable})) return;
    // With no CPU to avoid, a rule gives back what the record holds. `finish` does that for an item that left the list.
    if (planner.avoided.empty() ? has_recorded : moves) rule(planner);
  };
  add(QuietItem::kWorkqueues, Tunable::kWorkqueueCpus, plan_workqueues);
  add(QuietItem::kKernelThreads, Tunable::kThreadAffinity, plan_kernel_threads);
  add(QuietItem::kRps, Tunable::kRpsCpus, plan_rps);
  add(QuietItem::kWatchdog, Tunable::kWatchdogCpus, plan_watchdog);
  add(QuietItem::kVmstat, Tunable::kStatInterval, plan_vmstat);
  add(QuietItem::kTimers, Tunable::kTimerMigration, plan_timers);
  add(QuietItem::kNeighbourProbes, Tunable::kProbeInterval, plan_neighbour_probes);
  if (!planner.plan.cpus.empty()) {
    planner.note_unmoved("each CPU has its own", "threads such as ksoftirqd, kworker and migration");
    if (!machine.nohz_full.includes(planner.plan.cpus))
      planner.note_unmoved("only the boot arguments nohz_full and rcu_nocbs end them",
                           "the timer tick and RCU callbacks");
  }
  return std::move(planner).finish();
}

}  // namespace coreward
