#include "agent/diagnose/watch/advice.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "agent/diagnose/checks/fixes.h"
#include "agent/diagnose/checks/moves.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using fixes::comment;

// A sentence about the kernel's work whose name has `part`.
struct WorkHint {
  std::string_view part;
  const char* text;
};

template <std::size_t N>
std::string hint_for(std::string_view name, const std::array<WorkHint, N>& hints, const char* otherwise) {
  const auto found = std::ranges::find_if(hints, [&](const WorkHint& hint) { return has_part(name, hint.part); });
  return comment(found != hints.end() ? found->text : otherwise);
}

CpuSet other_cpus(const Facts& facts, int cpu) {
  const CpuSet best = fixes::fallback_cpus(facts) - CpuSet{cpu};
  const CpuSet unpinned = facts.node.machine.online - facts.pinned() - CpuSet{cpu};
  return !best.empty() ? best : !unpinned.empty() ? unpinned : facts.node.machine.online - CpuSet{cpu};
}

std::string stop_tick(const Facts& facts, int cpu) {
  if (!facts.node.machine.nohz_full.contains(cpu))
    return comment("Only the boot argument nohz_full= stops the tick. coreward render kernel-args prints it.");
  return comment("The tick stops while one task alone is runnable, and has set no timer. doctor checks the clock.");
}

std::string move_interrupt(const Facts& facts, int cpu, const Interrupt& interrupt) {
  if (!interrupt.is_movable) return fixes::move_interrupts(facts, {});
  if (is_kept(facts.node.config.settings.own.quiet, interrupt) && facts.quiet)
    return comment("quiet.keep_interrupts leaves it there. Take it off that list, and then:") + fixes::apply(facts);
  if (facts.pinned().contains(cpu)) return fixes::move_interrupts(facts, {interrupt.number});
  return fmt::format("echo {} >/proc/irq/{}/smp_affinity_list\n", other_cpus(facts, cpu).str(), interrupt.number);
}

const Interrupt* interrupt_numbered(const Facts& facts, std::string_view digits) {
  const std::optional<int> number = parse_integer<int>(digits);
  if (!number || !facts.interrupts) return nullptr;
  const auto found = std::ranges::find(*facts.interrupts, *number, &Interrupt::number);
  return found == facts.interrupts->end() ? nullptr : &*found;
}

std::string advice_for_container(const Facts& facts, int cpu) {
  return comment(facts.pinned().contains(cpu)
                     ? "Its container's cpuset has this CPU. coreward doctor tells why."
                     : "Containers share this CPU. A Guaranteed pod that requests whole CPUs can have its own.");
}

}  // namespace

std::string advice_for_task(const Facts& facts, int cpu, const Task& task) {
  const std::string& name = task.process.name;
  if (task.process.is_kernel_thread && name.starts_with("irq/")) {
    if (const Interrupt* interrupt = interrupt_numbered(facts, split(name, '-').front().substr(4)))
      return move_interrupt(facts, cpu, *interrupt);
  }
  if (!task.is_movable()) {
    constexpr std::array kHints{
        WorkHint{"ksoftirqd/", "It is bound to this CPU, and runs its softirqs. It rests when they are gone."},
        WorkHint{"kworker/", "It is bound to this CPU, and does work that was queued there, mostly by timers and I/O."},
        WorkHint{"migration/", "It is bound to this CPU, and runs when a task is moved off it."},
        WorkHint{"rcuc/", "It is bound to this CPU. The boot argument rcu_nocbs= takes its work away."}};
    return hint_for(name, kHints, "The kernel has bound it to this CPU, so nothing moves it.");
  }
  // A daemon such as Open vSwitch has a main thread anywhere, and others that must stay where it has put them.
  const auto is_placed_apart = [&](const Thread& thread) { return !thread.allowed.contains(cpu); };
  if (facts.resident_of(task.cgroups.path).pod == nullptr && std::ranges::any_of(task.threads, is_placed_apart)) {
    std::string threads;
    for (const Thread& thread : task.threads) {
      if (!is_placed_apart(thread)) threads += fmt::format(" {}", thread.stat.pid);
    }
    if (threads.empty()) return comment("It has left this CPU since.");
    return comment("Its other threads have CPUs of their own, and stay there.") +
           fmt::format("for thread in{}; do taskset --pid --cpu-list {} \"$thread\"; done\n", threads,
                       other_cpus(facts, cpu).str());
  }
  if (facts.pinned().contains(cpu)) {
    if (std::string fix = fixes::move_tasks(facts, {&task}, /*with_workqueues=*/false); !fix.empty()) return fix;
  }
  if (facts.resident_of(task.cgroups.path).container != nullptr) return advice_for_container(facts, cpu);
  if (task.is_unbound_worker()) return fmt::format("echo {} >{}\n", other_cpus(facts, cpu).mask(), kWorkqueueMask);
  // From Linux 6.2 even containers would inherit such an affinity.
  if (task.process.pid == 1 || name.starts_with("containerd") || name == "crio")
    return comment("Nothing is pinned to this CPU. Reserve other CPUs, and confine the host to them by cpuset.");
  // Its cpuset may have none of the best CPUs, so it keeps the others that it has.
  const CpuSet rest = (task.allowed() & facts.node.machine.online) - facts.pinned() - CpuSet{cpu};
  return fmt::format("taskset --all-tasks --pid --cpu-list {} {}\n",
                     (rest.empty() ? other_cpus(facts, cpu) : rest).str(), task.process.pid);
}

std::string advice_for_ended_task(const Facts& facts, int cpu, const std::optional<std::string>& cgroup,
                                  const Task* parent) {
  if (cgroup && facts.resident_of(*cgroup).pod != nullptr) return advice_for_container(facts, cpu);
  if (parent != nullptr && !parent->process.is_kernel_thread && cgroup == parent->cgroups.path &&
      parent->allowed().contains(cpu)) {
    return comment("It has ended. It had its CPUs from its parent, " + parent->label() + ":") +
           advice_for_task(facts, cpu, *parent);
  }
  // systemd sets no cpuset on cgroup v1.
  if (!cgroup || !cgroup->ends_with(".service") || facts.node.hierarchy.is_v1())
    return comment("It has ended. Give what starts it other CPUs, as with CPUAffinity= in its unit.");
  const std::string cpus = other_cpus(facts, cpu).str();
  return comment("It has ended. This keeps all that its unit starts on other CPUs, until the next boot:") +
         fixes::set_limit(facts, *cgroup, Controller::kCpuset, "cpuset.cpus", cpus, "AllowedCPUs=" + cpus);
}

OwnedWork advice_for_interrupt(const Facts& facts, int cpu, const CpuCounter& counter) {
  const Interrupt* interrupt = interrupt_numbered(facts, counter.name);
  if (interrupt != nullptr && !interrupt->is_per_cpu)
    return {interrupt->device.empty() ? counter.description : interrupt->device,
            move_interrupt(facts, cpu, *interrupt)};
  const std::string what = lower_case(counter.description);
  OwnedWork work{.owner = interrupt != nullptr ? interrupt->device : counter.description, .fix = {}};
  constexpr std::array kHints{
      WorkHint{"rescheduling", "Other CPUs send these to wake a task there, so they go with the tasks."},
      WorkHint{"function call",
               "Other CPUs send these to wake a task there, to flush its caches or to read its state."},
      WorkHint{"tlb", "A process that runs there has changed its memory map from another CPU. Have it do that seldom."},
      WorkHint{"irq work", "The kernel sends these to itself, as when the tick has to start again."},
      WorkHint{"non-maskable", "A profiler sends these, or the lockup watchdog, which kernel.watchdog_cpumask limits."},
      WorkHint{"performance", "A profiler sends these, or the lockup watchdog, which kernel.watchdog_cpumask limits."},
      WorkHint{"machine check poll",
               "The boot argument mce=ignore_ce ends these, and the reports of corrected errors."}};
  const bool is_tick = counter.name == "LOC" || (has_part(what, "timer") && !has_part(what, "broadcast"));
  work.fix = is_tick ? stop_tick(facts, cpu) : hint_for(what, kHints, "It has no affinity that could be set.");
  return work;
}

OwnedWork advice_for_softirq(const Facts& facts, int cpu, std::string_view name) {
  if (name == "TIMER" || name == "HRTIMER")
    return {"timers", comment("A timer mostly fires where it was set, so these go with the tasks and interrupts.")};
  if (name == "SCHED") return {"the scheduler", stop_tick(facts, cpu)};
  if (name == "RCU") {
    return {"RCU", facts.node.machine.nohz_full.contains(cpu)
                       ? stop_tick(facts, cpu)
                       : comment("The boot arguments rcu_nocbs= and nohz_full= move this work to other CPUs.")};
  }
  if (name.starts_with("NET_")) {
    return {"the network",
            comment("It follows the NIC's interrupts, its queues' rps_cpus, and the tasks that send from this CPU.")};
  }
  if (name == "BLOCK" || name == "IRQ_POLL")
    return {"disks", comment("It follows the disk's interrupts, and the tasks that do I/O from this CPU.")};
  return {"drivers", comment("It follows the interrupts of the driver that raises it.")};
}

}  // namespace coreward
