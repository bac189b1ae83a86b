#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "policy/plan/host_cgroups.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

// Where to move tasks and interrupts. The reserved CPUs are best, because any shared CPU may become exclusive later.
CpuSet fallback_cpus(const Facts& facts) {
  const CpuSet reserved = facts.pools.reserved - facts.pinned();
  return reserved.empty() ? facts.node.machine.online - facts.pinned() : reserved;
}

struct Intrusion {
  CpuSet allowed;
  CpuSet last_ran;
};

// A pause container runs only for a moment at its start. The static policy leaves it every CPU.
bool only_sleeps(const Task& task, const Facts::Resident& resident) {
  return resident.container != nullptr && resident.container->is_sandbox && task.threads.size() == 1;
}

// A pinned daemon belongs on its isolated CPUs, unless a container has been given them too.
CpuSet kept_by_daemon(const Facts& facts, const Task& task) {
  if (!facts.decision) return {};
  for (const HostDaemon& daemon : facts.decision->in_force.daemons) {
    if (is_within(task.cgroups.path, daemon.cgroup)) return daemon.cpus - facts.exclusive;
  }
  return {};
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

// Builds the fix, grouping the intruders by the command that moves them.
class IntruderFix {
 public:
  explicit IntruderFix(const Facts& facts) : facts_(facts), fallback_cpus_(fallback_cpus(facts)) {}

  void add(const Task& task, const Facts::Resident& resident) {
    if (task.is_unbound_worker()) return add_workqueues();
    if (task.process.is_kernel_thread && resident.pod == nullptr && takes_quiet(QuietItem::kKernelThreads)) return;
    // A sandbox runs its whole pod, which would overload the reserved CPUs, so it is moved to the shared ones.
    if (resident.is_sandboxed_workload(task)) {
      const CpuSet cpus = (facts_.pools.shared - facts_.pinned()) | resident.own_cpus(task);
      if (!cpus.empty())
        sandboxes_ += fmt::format("taskset --all-tasks --pid --cpu-list {} {} >/dev/null || true\n", cpus.str(),
                                  task.process.pid);
      return;
    }
    if (is_within(task.cgroups.path, "/kata_overhead")) {
      has_kata_overhead_ = true;
      return;
    }
    has_conmon_ = has_conmon_ || (resident.pod != nullptr && task.process.name.starts_with("conmon"));
    if (resident.container != nullptr && !resident.container->is_sandbox) {
      has_containers_ = true;
      return;
    }
    const bool is_hosts = resident.pod == nullptr && !task.process.is_kernel_thread;
    const auto is_inside = [this](const Thread& thread) { return facts_.pinned().includes(thread.allowed); };
    if (is_hosts && std::ranges::any_of(task.threads, is_inside)) deliberate_.append(" ").append(task.label());
    // Children inherit an affinity mask (on newer kernels even containers), so we prefer a cpuset wherever one applies.
    if (is_hosts && is_pinned_with_the_host(task)) {
      has_host_ = true;
    } else {
      pids_ += fmt::format(" {}", task.process.pid);
    }
  }
  void add_workqueues() { has_workqueues_ = !takes_quiet(QuietItem::kWorkqueues); }

  std::string fix() const {
    std::string fix;
    if (!deliberate_.empty())
      fix +=
          comment("STOP if these belong there, as a virtual switch may; the lines below move them too:" + deliberate_);
    fix += quiet_fix_.value_or("");
    if (has_host_) fix += comment("Confine the host's services to the reserved CPUs.") + pin_host();
    if (!pids_.empty())
      fix += fmt::format("for pid in{}; do taskset --all-tasks --pid --cpu-list {} \"$pid\" >/dev/null || true; done\n",
                         pids_, fallback_cpus_.str());
    if (has_conmon_)
      fix += comment("To last for conmon, set infra_ctr_cpuset to " + fallback_cpus_.str() + " for CRI-O.");
    if (!sandboxes_.empty())
      fix += comment("A Kata or gVisor sandbox runs its whole pod, so it keeps the shared CPUs:") + sandboxes_;
    if (has_kata_overhead_)
      fix += comment("Set sandbox_cgroup_only = true for Kata and recreate its pods. These have a process outside:") +
             "systemd-cgls /kata_overhead\n";
    if (has_workqueues_) fix += fmt::format("echo {} >{}\n", fallback_cpus_.mask(), kWorkqueueMask);
    if (has_containers_)
      fix += comment("The static policy moves shared containers within 10 s. If they stay, see the other findings.");
    return fix;
  }

 private:
  bool takes_quiet(QuietItem item) {
    std::optional<std::string> fix = fixes::make_quiet(facts_, item);
    if (fix) quiet_fix_ = fix;
    return fix.has_value();
  }

  static bool is_pinned_with_the_host(const Task& task) {
    const auto starts = [&](const char* prefix) { return task.process.name.starts_with(prefix); };
    const auto is_in = [&](const char* cgroup) { return is_within(task.cgroups.path, cgroup); };
    return task.process.pid == 1 || is_in("/system.slice") || is_in("/user.slice") || is_in("/init.scope") ||
           starts("containerd") || starts("crio") || starts("docker") || starts("k3s") || starts("rke2") ||
           starts("kube");
  }

  std::string pin_host() const {
    const CpuPools& pools = facts_.pools;
    const OwnReservation& host = facts_.node.config.settings.own.system_reserved;
    if (pools.reserved.empty() || pins(host, pools)) return fixes::confine_to_pools(facts_);
    std::string names = R"("cpuset")";
    for (const Kind limit : host.enforce ? host.enforce->value : std::set<Kind>())
      names += fmt::format(", \"{}\"", spelling_of(kEnforceNames, limit));
    return comment("First see that " + pools.reserved.str() + " is enough for the whole host.") +
           fixes::set_and_apply(facts_, "system_reserved.enforce", "[" + names + "]");
  }

  const Facts& facts_;
  CpuSet fallback_cpus_;
  std::optional<std::string> quiet_fix_;
  std::string pids_;
  std::string deliberate_;
  std::string sandboxes_;
  bool has_kata_overhead_ = false;
  bool has_conmon_ = false;
  bool has_host_ = false;
  bool has_workqueues_ = false;
  bool has_containers_ = false;
};

std::string move_interrupts_by_hand(const Facts& facts, const std::string& movable) {
  if (movable.empty()) {
    return comment(
               "A managed queue fires only for I/O from its own CPUs. Where it has other CPUs too, the boot flag "
               "isolcpus=managed_irq keeps it on those.") +
           "cat /proc/cmdline\n";
  }
  const std::string cpus = fallback_cpus(facts).str();
  std::string fix = comment(
      fmt::format("To last, boot with irqaffinity={}, and with managed_irq among the flags of isolcpus=.", cpus));
  for (const char* daemon : {"irqbalance", "tuned"}) {
    if (facts.host_process(daemon) != nullptr)
      fix += comment(fmt::format("{} runs, and will move them back unless it is told to avoid the CPUs {}.", daemon,
                                 facts.pinned().str()));
  }
  fix += fmt::format("for irq in{}; do echo {} >\"/proc/irq/$irq/smp_affinity_list\" || true; done\n", movable, cpus);
  return fix;
}

}  // namespace

Verdict intruder(const Facts& facts) {
  const CpuSet pinned = facts.pinned();
  if (pinned.empty()) return passes_if_known(facts.owners_are_known);
  std::vector<std::string> evidence;
  std::vector<std::string> possible;
  IntruderFix intruder_fix(facts);
  for (const Task& task : *TRY(seen(facts.tasks))) {
    // An interrupt's thread follows the interrupt's affinity, which irq_on_pinned_cpu checks.
    if (!task.is_movable() || (task.process.is_kernel_thread && task.process.name.starts_with("irq/"))) continue;
    // Older kernels, such as 6.1, leave the workers of ordered workqueues where they were, and nothing moves those.
    if (task.is_unbound_worker() && facts.workqueue_cpus && !facts.workqueue_cpus->intersects(pinned)) continue;
    const Facts::Resident resident = facts.resident_of(task.cgroups.path);
    const Intrusion intrusion = intrusion_of(task, pinned - resident.own_cpus(task) - kept_by_daemon(facts, task));
    if (intrusion.allowed.empty()) continue;
    const std::string where = resident.pod != nullptr         ? "in " + resident.pod->label(resident.container)
                              : task.process.is_kernel_thread ? "of the kernel"
                                                              : "in " + printable(task.cgroups.shown());
    if (intrusion.last_ran.empty() || only_sleeps(task, resident)) {
      possible.push_back(fmt::format("{} {} may run on {}", task.label(), where, intrusion.allowed.str()));
    } else {
      evidence.push_back(fmt::format("{} {} last ran on {}", task.label(), where, intrusion.last_ran.str()));
    }
    intruder_fix.add(task, resident);
  }
  const std::size_t ran = evidence.size();
  const std::size_t tasks = ran + possible.size();
  if (facts.workqueue_cpus && facts.workqueue_cpus->intersects(pinned)) {
    evidence.push_back("unbound workqueues may run on " + (*facts.workqueue_cpus & pinned).str());
    intruder_fix.add_workqueues();
  }
  evidence.insert(evidence.end(), possible.begin(), possible.end());
  if (evidence.empty() && !facts.workqueue_cpus && !is_absent(facts.workqueue_cpus.error()))
    return system_failure(fmt::format("cannot read {}", kWorkqueueMask));
  if (evidence.empty()) return passes_if_known(facts.owners_are_known);
  return Diagnostics{{.message = fmt::format("{} may run on the exclusive or isolated CPUs {}, and {} last ran there",
                                             tasks == 0 ? "kernel work" : counted(tasks, "other process"), pinned.str(),
                                             ran == 0 ? "none" : std::to_string(ran)),
                      .severity = ran > 0 ? Severity::kWarning : Severity::kInfo,
                      .evidence = evidence,
                      .fix = intruder_fix.fix()}};
}

Verdict irq_on_pinned_cpu(const Facts& facts) {
  const CpuSet pinned = facts.pinned();
  if (pinned.empty()) return passes_if_known(facts.owners_are_known);
  std::vector<std::string> evidence;
  std::vector<std::string> possible;
  std::string movable;
  for (const Interrupt& interrupt : *TRY(seen(facts.interrupts))) {
    if (interrupt.is_per_cpu || !interrupt.allowed.intersects(pinned) ||
        is_kept(facts.node.config.settings.own.quiet, interrupt))
      continue;
    if (interrupt.is_movable) movable += fmt::format(" {}", interrupt.number);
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
  const std::optional<std::string> quiet =
      movable.empty() ? std::nullopt : fixes::make_quiet(facts, QuietItem::kInterrupts);
  const std::string fix = quiet ? *quiet : move_interrupts_by_hand(facts, movable);
  return Diagnostics{
      {.message = fmt::format("{} may fire on the exclusive or isolated CPUs {}, and {} that can be moved did",
                              counted(evidence.size(), "interrupt"), pinned.str(),
                              fired == 0 ? "none" : std::to_string(fired)),
       .severity = fired > 0 ? Severity::kWarning : Severity::kInfo,
       .evidence = evidence,
       .fix = fix}};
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
