#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "agent/diagnose/checks/moves.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

struct Intrusion {
  CpuSet allowed;
  CpuSet last_ran;
};

// A pause container runs only for a moment at its start. The static policy leaves it every CPU.
bool only_sleeps(const Task& task, const Facts::Resident& resident) {
  return resident.container != nullptr && resident.container->is_sandbox && task.threads.size() == 1;
}

Intrusion intrusion_of(const Task& task, const CpuSet& forbidden) {
  Intrusion intrusion;
  for (const Thread& thread : task.threads) {
    if (!thread.allowed.intersects(forbidden)) continue;
    const CpuSet overlap = thread.allowed & forbidden;
    intrusion.allowed |= overlap;
    // A kernel thread has a last CPU from its creation on, so that counts only if it has really run.
    const std::optional<int> last = thread.stat.last_cpu;
    if (last && overlap.contains(*last) && (thread.stat.has_run || !task.process.is_kernel_thread))
      intrusion.last_ran.insert(*last);
  }
  return intrusion;
}

}  // namespace

Verdict intruder(const Facts& facts) {
  const CpuSet pinned = facts.pinned();
  if (pinned.empty()) return passes_if_known(facts.owners_are_known);
  std::vector<std::string> evidence;
  std::vector<std::string> possible;
  std::vector<const Task*> intruders;
  for (const Task& task : *TRY(seen(facts.tasks))) {
    // An interrupt's thread follows the interrupt's affinity, which irq_on_pinned_cpu checks.
    if (!task.is_movable() || (task.process.is_kernel_thread && task.process.name.starts_with("irq/"))) continue;
    // Older kernels, such as 6.1, leave the workers of ordered workqueues where they were, and nothing moves those.
    if (task.is_unbound_worker() && facts.workqueue_cpus && !facts.workqueue_cpus->intersects(pinned)) continue;
    const Facts::Resident resident = facts.resident_of(task.cgroups.path);
    const Intrusion intrusion = intrusion_of(task, pinned - fixes::rightful_cpus(facts, task));
    if (intrusion.allowed.empty()) continue;
    const std::string where = resident.pod != nullptr         ? "in " + resident.pod->label(resident.container)
                              : task.process.is_kernel_thread ? "of the kernel"
                                                              : "in " + printable(task.cgroups.shown());
    if (intrusion.last_ran.empty() || only_sleeps(task, resident)) {
      possible.push_back(fmt::format("{} {} may run on {}", task.label(), where, intrusion.allowed.str()));
    } else {
      evidence.push_back(fmt::format("{} {} last ran on {}", task.label(), where, intrusion.last_ran.str()));
    }
    intruders.push_back(&task);
  }
  const std::size_t ran = evidence.size();
  const std::size_t tasks = ran + possible.size();
  const bool has_workqueues = facts.workqueue_cpus && facts.workqueue_cpus->intersects(pinned);
  if (has_workqueues) evidence.push_back("unbound workqueues may run on " + (*facts.workqueue_cpus & pinned).str());
  evidence.insert(evidence.end(), possible.begin(), possible.end());
  if (evidence.empty() && !facts.workqueue_cpus && !is_absent(facts.workqueue_cpus.error()))
    return system_failure(fmt::format("cannot read {}", kWorkqueueMask));
  if (evidence.empty()) return passes_if_known(facts.owners_are_known);
  return Diagnostics{{.message = fmt::format("{} may run on the exclusive or isolated CPUs {}, and {} last ran there",
                                             tasks == 0 ? "kernel work" : counted(tasks, "other process"), pinned.str(),
                                             ran == 0 ? "none" : std::to_string(ran)),
                      .severity = ran > 0 ? Severity::kWarning : Severity::kInfo,
                      .evidence = evidence,
                      .fix = fixes::move_tasks(facts, intruders, has_workqueues)}};
}

Verdict irq_on_pinned_cpu(const Facts& facts) {
  const CpuSet pinned = facts.pinned();
  if (pinned.empty()) return passes_if_known(facts.owners_are_known);
  std::vector<std::string> evidence;
  std::vector<std::string> possible;
  std::vector<int> movable;
  for (const Interrupt& interrupt : *TRY(seen(facts.interrupts))) {
    if (interrupt.is_per_cpu || !interrupt.allowed.intersects(pinned) ||
        is_kept(facts.node.config.settings.own.quiet, interrupt))
      continue;
    if (interrupt.is_movable) movable.push_back(interrupt.number);
    if (const CpuSet hit =
            facts.effective_affinities.at(interrupt.number) & interrupt.allowed & interrupt.fired & pinned;
        interrupt.is_movable && !hit.empty()) {
      evidence.push_back(fmt::format("{} fires on {}", interrupt.label(), hit.str()));
    } else {
      possible.push_back(fmt::format("{} may fire on {}{}", interrupt.label(), (interrupt.allowed & pinned).str(),
                                     interrupt.is_movable ? "" : "; the kernel places it"));
    }
  }
  const std::size_t fired = evidence.size();
  evidence.insert(evidence.end(), possible.begin(), possible.end());
  if (evidence.empty()) return {};
  return Diagnostics{
      {.message = fmt::format("{} may fire on the exclusive or isolated CPUs {}, and {} that can be moved did",
                              counted(evidence.size(), "interrupt"), pinned.str(),
                              fired == 0 ? "none" : std::to_string(fired)),
       .severity = fired > 0 ? Severity::kWarning : Severity::kInfo,
       .evidence = evidence,
       .fix = fixes::move_interrupts(facts, movable)}};
}

// From Linux 6.2, a task keeps the mask that it inherited when it enters a cpuset.
Verdict inherited_affinity(const Facts& facts) {
  const std::vector<Task>& tasks = *TRY(seen(facts.tasks));
  TRY(seen(facts.pods));
  const CpuSet ordinary = facts.node.machine.online - facts.node.machine.kernel_isolated;
  const Task* runtime =
      facts.host_process("containerd") != nullptr ? facts.host_process("containerd") : facts.host_process("crio");
  const Task& ancestor = runtime != nullptr ? *runtime : tasks.front();
  if ((runtime == nullptr && ancestor.process.pid != 1) || ancestor.allowed().includes(ordinary)) return {};
  Diagnostic finding{
      .message = fmt::format("containers use only a part of their CPUs: they have inherited the affinity {} of {}",
                             ancestor.allowed().str(), ancestor.label()),
      .fix = comment("Drop CPUAffinity= from systemd's configuration and systemd.cpu_affinity= from the boot "
                     "arguments, and reboot;") +
             comment("coreward confines the host by cpuset instead. Until then:")};
  std::set<const SeenContainer*> looked_at;
  for (const Task& task : tasks) {
    const auto [pod, container] = facts.resident_of(task.cgroups.path);
    // Only a container's first process counts, because a program may pin its workers on purpose.
    if (container == nullptr || container->is_sandbox || !looked_at.insert(container).second) continue;
    if (task.allowed() != (container->effective & ancestor.allowed()) ||
        task.allowed().includes(container->effective & ordinary))
      continue;
    finding.evidence.push_back(fmt::format("{} in {} has {} of {}", task.label(), pod->label(*container),
                                           task.allowed().str(), container->effective.str()));
    finding.fix +=
        fmt::format("taskset --all-tasks --pid --cpu-list {} {}\n", container->effective.str(), task.process.pid);
  }
  return finding.evidence.empty() ? Diagnostics() : Diagnostics{finding};
}

}  // namespace coreward::checks
