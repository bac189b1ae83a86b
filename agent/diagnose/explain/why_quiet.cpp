#include <algorithm>
#include <array>
#include <set>

#include <fmt/core.h>

#include "agent/diagnose/explain/answers.h"
#include "agent/inputs/formats/spelling.h"

namespace coreward {
namespace {

// The items of quiet.move whose work would otherwise run on a pinned CPU all the time.
constexpr std::array kMainItems{QuietItem::kInterrupts, QuietItem::kWorkqueues, QuietItem::kKernelThreads};

std::optional<Conclusion> work_left_to_neighbours(const Facts& facts) {
  std::vector<std::string> messages;
  for (const Diagnostic& warning : facts.quiet->warnings) {
    // What CRI-O tunes for one container is part of the next answer.
    if (warning.id == "quiet-left-to-neighbour" && !has_part(warning.message, "what they tune"))
      messages.push_back(warning.message);
  }
  if (messages.empty()) return std::nullopt;
  return Conclusion{"partly",
                    {"left-to-neighbour", comma_separated(messages),
                     "have that program avoid these CPUs, or turn that off there so that coreward does it"}};
}

// Whether the difference between the plan and the node bears on this container.
bool touches(const Desired& desired, const Asked& asked) {
  const auto& [kind, subject] = desired.resource;
  if (kind == Kind::kExclusiveCpus || kind == Kind::kPartition)
    return is_within(subject, asked.container.cgroup) || is_within(asked.container.cgroup, subject);
  if (kind == Kind::kResumeLatency || kind == Kind::kGovernor)
    return std::ranges::any_of(asked.cpus(), [&](int cpu) { return subject == std::to_string(cpu); });
  const CpuSet* const wanted = std::get_if<CpuSet>(&desired.value);
  const CpuSet* const actual = desired.seen ? std::get_if<CpuSet>(&*desired.seen) : nullptr;
  if (kind == Kind::kIrqbalanceInterrupts || wanted == nullptr || actual == nullptr) return true;
  return (*wanted & asked.cpus()) != (*actual & asked.cpus());
}

std::string name_of_setting(const Facts& facts, const Desired& desired) {
  if (desired.kind() == Kind::kInterruptAffinity && facts.interrupts) {
    for (const Interrupt& one : *facts.interrupts) {
      if (Resource::numbered(Kind::kInterruptAffinity, one.number) == desired.resource)
        return "the affinity of " + one.label();
    }
  }
  return facts.decision->in_force.row(desired).name;
}

std::optional<Conclusion> work_not_moved_yet(const Asked& asked) {
  const Facts& facts = asked.facts;
  if (!facts.items) return unknown_for(facts.items.error().message);
  std::set<Resource> drifted;
  for (const Change& item : *facts.items) {
    if (item.is_quiet() && item.is_drift()) drifted.insert(item.resource);
  }
  std::vector<const Desired*> behind;
  for (const Desired& desired : facts.decision->in_force.desired) {
    if (drifted.contains(desired.resource) && touches(desired, asked)) behind.push_back(&desired);
  }
  if (behind.empty()) return std::nullopt;
  const bool observes = facts.node.own().mode.value == Mode::kObserve;
  return Conclusion{
      "no",
      {"not-applied",
       fmt::format("for its CPUs the node differs from the plan in {}{}", name_of_setting(facts, *behind.front()),
                   behind.size() == 1 ? "" : " and " + counted(behind.size() - 1, "other setting")),
       observes ? R"(set mode = "enforce")"
                : "run `coreward apply` or start the service; `coreward status` lists the settings"}};
}

std::optional<Conclusion> work_kept_by_settings(const Facts& facts, const CpuSet& cpus) {
  const QuietSettings& settings = facts.node.own().quiet;
  for (const QuietItem item : kMainItems) {
    if (settings.moves(item)) continue;
    return Conclusion{
        "partly",
        {"not-moved", fmt::format("{} leaves out {}", settings.move->origin, spelling_of(kMoveNames, item)),
         "add it to that list"}};
  }
  if (!facts.interrupts) return std::nullopt;
  for (const Interrupt& interrupt : *facts.interrupts) {
    if (!interrupt.allowed.intersects(cpus) || !is_kept(settings, interrupt)) continue;
    return Conclusion{
        "partly",
        {"not-moved", fmt::format("quiet.keep_interrupts leaves IRQ {} ({}) there", interrupt.number, interrupt.device),
         "take it off that list, unless the container serves that device"}};
  }
  return std::nullopt;
}

std::optional<Conclusion> other_processes(const Asked& asked) {
  const Facts& facts = asked.facts;
  if (!facts.tasks) return unknown_for(facts.tasks.error().message);
  std::vector<const Task*> others;
  for (const Task& task : *facts.tasks) {
    const Facts::Resident resident = facts.resident_of(task.cgroups.path);
    const bool is_pause = resident.container != nullptr && resident.container->is_sandbox;
    if (task.process.is_kernel_thread || is_pause || resident.own_cpus(task).includes(asked.cpus())) continue;
    if (std::ranges::any_of(task.threads, [&](const Thread& one) { return one.allowed.intersects(asked.cpus()); }))
      others.push_back(&task);
  }
  if (others.empty()) return std::nullopt;
  return Conclusion{"partly",
                    {"other-processes",
                     fmt::format("other processes may run on its CPUs, {} in all, such as {} in {}", others.size(),
                                 others.front()->label(), others.front()->cgroups.shown()),
                     "confine them as the finding intruder of `coreward doctor` says"}};
}

// The first of the kernel's movable work that may run on these CPUs. Empty if none is seen.
std::string kernel_work_on(const Facts& facts, const CpuSet& cpus) {
  if (facts.interrupts) {
    for (const Interrupt& one : *facts.interrupts) {
      if (one.is_movable && !one.is_per_cpu && one.allowed.intersects(cpus)) return one.label();
    }
  }
  if (facts.workqueue_cpus && facts.workqueue_cpus->intersects(cpus)) return "the kernel's workqueues";
  if (!facts.tasks) return "";
  for (const Task& task : *facts.tasks) {
    if (task.process.is_kernel_thread && task.is_movable() && task.allowed().intersects(cpus))
      return "the kernel thread " + task.label();
  }
  return "";
}

// Boot arguments or the administrator's own scripts may have done the work.
Conclusion with_quiet_cpus_off(const Asked& asked) {
  const Facts& facts = asked.facts;
  if (facts.neighbours && facts.neighbours->contains(QuietItem::kInterrupts))
    return {"",
            {"left-to-neighbour",
             "coreward's quiet CPUs are off, and the interrupts are left to " +
                 facts.neighbours->at(QuietItem::kInterrupts),
             "have that program avoid these CPUs, and set quiet.enable = true for the rest"}};
  constexpr const char* kTurnOn = "set quiet.enable = true in /etc/coreward/coreward.toml";
  if (const std::string work = kernel_work_on(facts, asked.cpus()); !work.empty())
    return {"no", {"quiet-off", fmt::format("quiet CPUs are off, and {} may run on its CPUs", work), kTurnOn}};
  if (const std::optional<Conclusion> others = other_processes(asked)) return *others;
  if (!facts.interrupts) return unknown_for(facts.interrupts.error().message);
  if (!facts.workqueue_cpus) return unknown_for(fmt::format("cannot read {}", kWorkqueueMask));
  return {"yes",
          {"quiet", fmt::format("coreward's quiet CPUs are off, but at present no movable interrupt, kernel thread or "
                                "other process may run on CPU {}",
                                asked.cpus().str())}};
}

}  // namespace

Conclusion is_it_quiet(const Asked& asked, const Conclusion& pinned) {
  const Facts& facts = asked.facts;
  const std::string_view verdict = pinned.verdict;
  if (verdict.empty()) return unknown_for("that depends on whether it is pinned");
  if (verdict == "no") return {"no", {"not-pinned", "only a pinned container's CPUs are kept quiet"}};
  if (!facts.decision) return unknown_for("the configuration gives no plan");
  if (!facts.node.own().quiet.is_enabled()) return with_quiet_cpus_off(asked);
  if (!facts.quiet || !facts.quiet->owners_are_known) return unknown_for("the exclusive CPUs are unknown");
  const CpuSet& cpus = asked.cpus();
  if (const CpuSet busy = cpus - facts.quiet->cpus; !busy.empty())
    return {"no",
            {"housekeeping-cpu", fmt::format("CPU {} does the kernel's housekeeping", busy.str()),
             "reserve a CPU for that, and pin the container by placement or the static policy"}};
  for (const std::optional<Conclusion>& one : {work_not_moved_yet(asked), work_left_to_neighbours(facts),
                                               work_kept_by_settings(facts, cpus), other_processes(asked)}) {
    if (one) return *one;
  }
  const auto unread = std::ranges::find(facts.quiet->warnings, "quiet-unknown", &Diagnostic::id);
  if (unread != facts.quiet->warnings.end()) return unknown_for(unread->message);
  return {"yes",
          {"quiet", fmt::format("the kernel's movable work and other processes are kept off CPU {}", cpus.str())}};
}

}  // namespace coreward
