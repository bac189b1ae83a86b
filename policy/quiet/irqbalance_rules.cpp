// What irqbalance is told. A message replaces its list, so each repeats the administrator's bans.
#include <fmt/format.h>

#include "policy/quiet/tunable_planner.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

std::string listed(const std::set<int>& interrupts) { return fmt::format("{}", fmt::join(interrupts, " ")); }

// We ask for the administrator's bans only once in each run of irqbalance, since later answers have ours in them.
std::optional<std::string> earlier_bans(TunablePlanner& planner, const TunableId& id, const Irqbalance& irqbalance) {
  if (const RecordedTunable* known = planner.recorded(id)) return known->earlier;
  const Result<IrqbalanceBans> bans = planner.node.bans_of(irqbalance);
  if (bans) return id.tunable == Tunable::kIrqbalanceCpus ? bans->cpus.str() : listed(bans->interrupts);
  planner.leave_alone({id.tunable}, bans.error());
  return std::nullopt;
}

void tell(TunablePlanner& planner, const TunableId& id, const std::string& earlier, std::string value,
          const char* reason) {
  const RecordedTunable* known = planner.recorded(id);
  const std::string own = own_choice(id.tunable, earlier);
  planner.want({.id = id,
                .value = std::move(value),
                .actual = known != nullptr ? last_told(*known, own) : own,
                .earlier = earlier,
                .reason = reason});
}

void ban_cpus(TunablePlanner& planner, const Irqbalance& irqbalance) {
  const TunableId id = TunableId::of_process(Tunable::kIrqbalanceCpus, irqbalance.pid, irqbalance.start_ticks);
  // While the owners are unknown, what it was last told stays.
  if (planner.recorded(id) != nullptr && !planner.node.owners) return;
  // It is asked even while no CPU is quiet, so that the first pinned container need not wait for its answer.
  const std::optional<std::string> earlier = earlier_bans(planner, id, irqbalance);
  if (!earlier) return;
  CpuSet cpus = planner.avoided.empty() ? CpuSet() : CpuSet::parse(*earlier).value_or(CpuSet()) | planner.avoided;
  if (cpus.includes(planner.machine.online)) {
    planner.warn("quiet-no-housekeeping", "irqbalance is not told of the quiet CPUs, since it bans all the others");
    cpus = {};
  }
  tell(planner, id, *earlier, cpus.str(), "the CPUs that irqbalance avoids");
}

// Told to avoid their CPUs, it would move the kept interrupts.
void ban_interrupts(TunablePlanner& planner, const Irqbalance& irqbalance, std::set<int> kept) {
  const TunableId id = TunableId::of_process(Tunable::kIrqbalanceInterrupts, irqbalance.pid, irqbalance.start_ticks);
  const std::optional<std::string> earlier = kept.empty() ? std::nullopt : earlier_bans(planner, id, irqbalance);
  if (!earlier) return;
  for (const std::string_view number : words(*earlier)) kept.insert(parse_integer<int>(number).value_or(0));
  tell(planner, id, *earlier, listed(kept), "the interrupts that irqbalance leaves alone");
}

}  // namespace

std::string own_choice(Tunable tunable, const std::string& earlier) {
  return tunable == Tunable::kIrqbalanceCpus ? "" : earlier;
}

std::string last_told(const RecordedTunable& known, const std::string& own_choice) {
  return known.written.empty() ? own_choice : known.written.size() == 1 ? known.written.front() : "unknown";
}

void plan_irqbalance(TunablePlanner& planner, const std::set<int>& kept_interrupts) {
  const Result<std::optional<Irqbalance>> running = planner.node.irqbalance();
  // Only a read that failed has an error number.
  if (!running && running.error().error_number != 0)
    return planner.leave_alone({Tunable::kIrqbalanceCpus, Tunable::kIrqbalanceInterrupts}, running.error());
  if (!running && !planner.avoided.empty()) planner.warn("irqbalance-unreachable", running.error().message);
  if (!running || !*running) return;
  ban_cpus(planner, **running);
  ban_interrupts(planner, **running, kept_interrupts);
}

}  // namespace coreward
