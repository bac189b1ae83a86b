#include <algorithm>
#include <array>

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

std::optional<Conclusion> work_not_moved_yet(const Facts& facts) {
  if (!facts.items) return unknown_for(facts.items.error().message);
  const auto is_behind = [](const Change& item) { return item.is_quiet() && item.is_drift(); };
  const auto count = static_cast<std::size_t>(std::ranges::count_if(*facts.items, is_behind));
  if (count == 0) return std::nullopt;
  const bool observes = facts.node.own().mode.value == Mode::kObserve;
  return Conclusion{
      "no",
      {"not-applied", fmt::format("the node differs from the plan for quiet CPUs in {}", counted(count, "setting")),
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

Conclusion with_quiet_cpus_off(const Facts& facts) {
  if (facts.neighbours && facts.neighbours->contains(QuietItem::kInterrupts))
    return {"",
            {"left-to-neighbour",
             "coreward's quiet CPUs are off, and the interrupts are left to " +
                 facts.neighbours->at(QuietItem::kInterrupts),
             "have that program avoid these CPUs, and set quiet.enable = true for the rest"}};
  return {"no",
          {"quiet-off", "quiet CPUs are off, so coreward keeps no interrupt or kernel thread off its CPUs",
           "set quiet.enable = true in /etc/coreward/coreward.toml"}};
}

}  // namespace

Conclusion is_it_quiet(const Asked& asked, const Conclusion& pinned) {
  const Facts& facts = asked.facts;
  const std::string_view verdict = pinned.verdict;
  if (verdict.empty()) return unknown_for("that depends on whether it is pinned");
  if (verdict == "no") return {"no", {"not-pinned", "only a pinned container's CPUs are kept quiet"}};
  if (!facts.decision) return unknown_for("the configuration gives no plan");
  if (!facts.node.own().quiet.is_enabled()) return with_quiet_cpus_off(facts);
  if (!facts.quiet || !facts.quiet->owners_are_known) return unknown_for("the exclusive CPUs are unknown");
  const CpuSet& cpus = asked.cpus();
  if (const CpuSet busy = cpus - facts.quiet->cpus; !busy.empty())
    return {"no",
            {"housekeeping-cpu", fmt::format("CPU {} does the kernel's housekeeping", busy.str()),
             "reserve a CPU for that, and pin the container by placement or the static policy"}};
  for (const std::optional<Conclusion>& one : {work_not_moved_yet(facts), work_left_to_neighbours(facts),
                                               work_kept_by_settings(facts, cpus), other_processes(asked)}) {
    if (one) return *one;
  }
  const auto unread = std::ranges::find(facts.quiet->warnings, "quiet-unknown", &Diagnostic::id);
  if (unread != facts.quiet->warnings.end()) return unknown_for(unread->message);
  return {"yes",
          {"quiet", fmt::format("the kernel's movable work and other processes are kept off CPU {}", cpus.str())}};
}

}  // namespace coreward
