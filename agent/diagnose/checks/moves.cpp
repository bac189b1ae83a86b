#include "agent/diagnose/checks/moves.h"

#include <algorithm>

#include <fmt/format.h>

#include "agent/diagnose/checks/fixes.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "policy/plan/host_cgroups.h"
#include "topology/base/text.h"

namespace coreward::fixes {
namespace {

// A pinned daemon belongs on its isolated CPUs, unless a container has been given them too.
CpuSet kept_by_daemon(const Facts& facts, const Task& task) {
  if (!facts.decision) return {};
  for (const HostDaemon& daemon : facts.decision->in_force.daemons) {
    if (is_within(task.cgroups.path, daemon.cgroup)) return daemon.cpus - facts.exclusive;
  }
  return {};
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

std::string move_interrupts_by_hand(const Facts& facts, const std::vector<int>& movable) {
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
  fix += fmt::format("for irq in {}; do echo {} >\"/proc/irq/$irq/smp_affinity_list\" || true; done\n",
                     fmt::join(movable, " "), cpus);
  return fix;
}

}  // namespace

CpuSet rightful_cpus(const Facts& facts, const Task& task) {
  return facts.resident_of(task.cgroups.path).own_cpus(task) | kept_by_daemon(facts, task);
}

CpuSet fallback_cpus(const Facts& facts) {
  const CpuSet reserved = facts.pools.reserved - facts.pinned();
  return reserved.empty() ? facts.node.machine.online - facts.pinned() : reserved;
}

std::string move_tasks(const Facts& facts, const std::vector<const Task*>& tasks, bool with_workqueues) {
  IntruderFix fix(facts);
  for (const Task* task : tasks) fix.add(*task, facts.resident_of(task->cgroups.path));
  if (with_workqueues) fix.add_workqueues();
  return fix.fix();
}

std::string move_interrupts(const Facts& facts, const std::vector<int>& movable) {
  const std::optional<std::string> quiet = movable.empty() ? std::nullopt : make_quiet(facts, QuietItem::kInterrupts);
  return quiet ? *quiet : move_interrupts_by_hand(facts, movable);
}

}  // namespace coreward::fixes
