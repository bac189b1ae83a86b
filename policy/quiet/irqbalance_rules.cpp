// What irqbalance is told. A message replaces its list, so each repeats the administrator's bans.
#include <fmt/format.h>

#include "policy/quiet/quiet_planner.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

std::string listed(const std::set<int>& interrupts) { return fmt::format("{}", fmt::join(interrupts, " ")); }

// The administrator's bans count from the first answer of each run of irqbalance, since later ones have ours in them.
std::optional<Value> earlier_bans(QuietPlanner& planner, const Irqbalance& irqbalance, Kind kind) {
  if (const UndoEntry* entry = planner.log.find(irqbalance.resource(kind))) return entry->earlier;
  const Result<IrqbalanceBans>& bans = irqbalance.bans;
  if (bans) return kind == Kind::kIrqbalanceCpus ? Value(bans->cpus) : Value(listed(bans->interrupts));
  planner.leave_alone({kind}, bans.error());
  return std::nullopt;
}

void tell(QuietPlanner& planner, const Resource& bans, const Value& earlier, Value value, const char* reason) {
  const UndoEntry* const entry = planner.log.find(bans);
  planner.want({.resource = bans,
                .value = std::move(value),
                .reason = reason,
                .seen = last_told(bans.kind, entry != nullptr ? *entry : UndoEntry{earlier}),
                .earlier = earlier});
}

void ban_cpus(QuietPlanner& planner, const Irqbalance& irqbalance) {
  const Resource bans = irqbalance.resource(Kind::kIrqbalanceCpus);
  // While the owners are unknown, what it was last told stays.
  if (planner.log.find(bans) != nullptr && !planner.owners) return;
  // It is asked even while no CPU is quiet, so that the first pinned container need not wait for its answer.
  const std::optional<Value> earlier = earlier_bans(planner, irqbalance, bans.kind);
  if (!earlier) return;
  CpuSet cpus = planner.avoided.empty() ? CpuSet() : cpus_in(*earlier) | planner.avoided;
  if (cpus.includes(planner.machine.online)) {
    planner.warn("quiet-no-housekeeping", "irqbalance is not told of the quiet CPUs, since it bans all the others");
    cpus = {};
  }
  tell(planner, bans, *earlier, cpus, "the CPUs that irqbalance avoids");
}

// Told to avoid their CPUs, it would move the kept interrupts.
void ban_interrupts(QuietPlanner& planner, const Irqbalance& irqbalance, std::set<int> kept) {
  const Resource bans = irqbalance.resource(Kind::kIrqbalanceInterrupts);
  const std::optional<Value> earlier = kept.empty() ? std::nullopt : earlier_bans(planner, irqbalance, bans.kind);
  if (!earlier) return;
  for (const std::string_view number : words(std::get<std::string>(*earlier)))
    kept.insert(parse_integer<int>(number).value_or(0));
  tell(planner, bans, *earlier, listed(kept), "the interrupts that irqbalance leaves alone");
}

}  // namespace

void plan_irqbalance(QuietPlanner& planner, const std::set<int>& kept_interrupts) {
  const Result<std::optional<Irqbalance>>& running = planner.node.irqbalance;
  // Only a read that failed has an error number.
  if (!running && running.error().error_number != 0)
    return planner.leave_alone({Kind::kIrqbalanceCpus, Kind::kIrqbalanceInterrupts}, running.error());
  if (!running && !planner.avoided.empty()) planner.warn("irqbalance-unreachable", running.error().message);
  if (!running || !*running) return;
  ban_cpus(planner, **running);
  ban_interrupts(planner, **running, kept_interrupts);
}

}  // namespace coreward
