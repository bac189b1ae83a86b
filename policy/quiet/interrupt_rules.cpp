// The affinity of each interrupt, and the default for new ones.
#include <algorithm>

#include <fmt/core.h>

#include "policy/quiet/quiet_planner.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// An x86 CPU has about 200 vectors for devices.
constexpr std::size_t kInterruptsThatFillACpu = 150;

class InterruptPlanner {
 public:
  InterruptPlanner(QuietPlanner& planner, const CpuSet& avoided, std::size_t count)
      : planner_(planner), avoided_(avoided), count_(count) {}

  void add_default() {
    const Resource id{Kind::kDefaultAffinity};
    if (avoided_.empty() && planner_.log.find(id) == nullptr) return;
    if (planner_.is_unreadable(id)) return planner_.leave_alone({}, planner_.node.values.at(id).error());
    default_now_ = cpus_in(planner_.value_of(id).value_or(""));
    if (default_now_.empty()) return;
    const auto choices = [&](const CpuSet& earlier) { return planner_.narrowed(earlier); };
    const Desired& want = planner_.keep_off(id, default_now_, {.avoided = avoided_, .choices = choices},
                                            "the default for new interrupts");
    default_before_ = cpus_in(want.earlier.value_or(""));
  }

  // Returns its wanted mask, or why it is left alone.
  tl::expected<CpuSet, std::string> add(const Interrupt& interrupt) {
    if (interrupt.is_per_cpu) return tl::unexpected<std::string>("each CPU has its own");
    if (!interrupt.is_movable) return tl::unexpected<std::string>("the kernel places them");
    const Resource id = Resource::numbered(Kind::kInterruptAffinity, interrupt.number);
    const UndoEntry* known = planner_.log.find(id);
    const bool is_kept_here = is_kept(planner_.settings, interrupt);
    const auto unless_kept = [&](const CpuSet& mask) -> tl::expected<CpuSet, std::string> {
      if (is_kept_here) return tl::unexpected<std::string>("quiet.keep_interrupts names them");
      return mask;
    };
    if (avoided_.empty() && known == nullptr && default_now_ == default_before_) return unless_kept(interrupt.allowed);
    if (known != nullptr && !known->refusal.empty() && known->earlier == Value(interrupt.allowed)) {
      planner_.want({.resource = id,
                     .value = interrupt.allowed,
                     .reason = interrupt.label(),
                     .restoring = !planner_.settings.is_enabled(),
                     .seen = known->earlier,
                     .earlier = known->earlier});
      return tl::unexpected(known->refusal);
    }
    // A kept interrupt gets the mask that it would have without us.
    const CpuSet none;
    const MaskRule rule{.avoided = is_kept_here ? none : avoided_,
                        .choices = [&](const CpuSet& earlier) { return choices_for(interrupt, earlier); },
                        .without_us = [&](const CpuSet& actual) { return without_our_default(interrupt, actual); }};
    Desired& want = planner_.keep_off(id, interrupt.allowed, rule, interrupt.label());
    want.restoring = want.restoring && avoided_.empty();
    if (known != nullptr && has_fallen_back(want, *known)) {
      want.value = want.fallbacks.front();
      want.fallbacks.erase(want.fallbacks.begin());
    }
    return unless_kept(want.cpus());
  }

 private:
  CpuSet cpus_near(const Interrupt& interrupt) const {
    const std::vector<NumaNode>& nodes = planner_.machine.nodes;
    const auto node = std::ranges::find(nodes, interrupt.node, &NumaNode::id);
    return nodes.size() < 2 || node == nodes.end() ? CpuSet() : node->cpus;
  }

  std::vector<CpuSet> choices_for(const Interrupt& interrupt, const CpuSet& earlier) const {
    const CpuSet& housekeeping = planner_.found.housekeeping;
    const CpuSet kept = earlier - avoided_;
    const CpuSet near = cpus_near(interrupt);
    const CpuSet kept_near = kept & near;
    std::vector<CpuSet> choices;
    // The kernel may take any CPU of a new mask. So an interrupt that has to leave its CPU gets only those of its node.
    if (!kept_near.empty() && kept_near != kept && (interrupt.allowed == kept_near || must_move(interrupt, near)))
      choices.push_back(kept_near);
    const bool would_leave_its_node = earlier.intersects(near) && kept_near.empty() && near.intersects(housekeeping);
    if (!would_leave_its_node) choices.push_back(kept);
    // The rest are for a mask with nothing left, and for CPUs that have no free vector.
    choices.insert(choices.end(), {near & housekeeping, housekeeping, planner_.machine.online - planner_.quiet});
    std::erase_if(choices, [&](const CpuSet& choice) { return !choice.intersects(planner_.machine.online); });
    return choices;
  }

  bool must_move(const Interrupt& interrupt, const CpuSet& near) const {
    return (near & avoided_).includes(interrupt.effective.value_or(interrupt.allowed));
  }

  // A new interrupt starts with the default mask, which the kernel cuts down to its device's node if they overlap.
  CpuSet without_our_default(const Interrupt& interrupt, const CpuSet& actual) const {
    if (default_now_ == default_before_) return actual;
    const CpuSet near = cpus_near(interrupt);
    const auto inherited = [&](const CpuSet& mask) {
      return (mask.intersects(near) ? mask & near : mask) & planner_.machine.online;
    };
    if ((actual & planner_.machine.online) == inherited(default_now_)) return inherited(default_before_);
    return actual == default_now_ ? default_before_ : actual;
  }

  // x86 may put a move off until the next interrupt. If it finds no vector then, the old mask returns without an error.
  bool has_fallen_back(const Desired& want, const UndoEntry& known) const {
    return !want.fallbacks.empty() && known.written == std::vector{want.value} && want.seen != want.value &&
           count_ > kInterruptsThatFillACpu * static_cast<std::size_t>(want.cpus().size());
  }

  QuietPlanner& planner_;
  const CpuSet& avoided_;
  const std::size_t count_;
  CpuSet default_now_;
  CpuSet default_before_;
};

bool has_name_like(const Interrupt& interrupt, const std::string& pattern) {
  return std::ranges::any_of(split(interrupt.device, ','), [&](std::string_view name) {
    return fits_glob(std::string(trim(name)), pattern.c_str());
  });
}

// A pattern may wait for a device that comes later, so only one that nearly fits is worth a word.
void warn_of_near_miss(QuietPlanner& planner, const std::vector<Interrupt>& interrupts, const std::string& pattern) {
  if (std::ranges::any_of(interrupts, [&](const Interrupt& one) { return has_name_like(one, pattern); })) return;
  const std::string in_any_case = lower_case(pattern);
  for (const Interrupt& interrupt : interrupts) {
    Interrupt named = interrupt;
    named.device = lower_case(interrupt.device);
    const auto is_near = [&](std::string_view word) { return has_name_like(named, std::string(word) + "*"); };
    if (!is_near(in_any_case) && std::ranges::none_of(words(in_any_case), is_near)) continue;
    return planner.warn(
        "configuration",
        fmt::format("{}: {} fits no interrupt's whole name, though it nearly fits {}; mind the case, end "
                    "it in *, and give each pattern its own quotes",
                    planner.settings.keep_interrupts->origin, in_quotes(pattern), interrupt.label()));
  }
}

}  // namespace

bool is_kept(const QuietSettings& settings, const Interrupt& interrupt) {
  if (!settings.is_enabled() || !settings.keep_interrupts) return false;
  return std::ranges::any_of(settings.keep_interrupts->value,
                             [&](const std::string& pattern) { return has_name_like(interrupt, pattern); });
}

void plan_interrupts(QuietPlanner& planner) {
  const std::initializer_list<Kind> all{Kind::kDefaultAffinity, Kind::kInterruptAffinity, Kind::kIrqbalanceCpus,
                                        Kind::kIrqbalanceInterrupts};
  const bool moves = planner.settings.is_enabled() && planner.settings.moves(QuietItem::kInterrupts);
  const bool has_moved = std::ranges::any_of(all, [&](Kind kind) { return planner.log.has(kind); });
  if (!planner.settings.is_enabled() && !has_moved) return;
  const bool is_ours = (moves || has_moved) && planner.is_ours(QuietItem::kInterrupts, all);
  const Result<std::vector<Interrupt>>& interrupts = planner.node.interrupts;
  if (!interrupts) return planner.leave_alone(all, interrupts.error());

  if (moves && planner.settings.keep_interrupts) {
    for (const std::string& pattern : planner.settings.keep_interrupts->value)
      warn_of_near_miss(planner, *interrupts, pattern);
  }
  const CpuSet avoided = moves ? planner.avoided : CpuSet();
  InterruptPlanner rules(planner, avoided, interrupts->size());
  if (is_ours) rules.add_default();
  std::set<int> kept;
  for (const Interrupt& interrupt : *interrupts) {
    const tl::expected<CpuSet, std::string> wanted = is_ours ? rules.add(interrupt) : tl::unexpected(std::string());
    PlannedInterrupt& planned =
        planner.found.interrupts.emplace_back(PlannedInterrupt{.number = interrupt.number, .name = interrupt.device});
    if (!moves || !is_ours) {
      planned.reason = moves ? "a neighbour may manage it" : "quiet.move lacks interrupts";
    } else if (wanted) {
      planned.wanted = *wanted;
    } else {
      planned.reason = wanted.error();
      if (interrupt.allowed.intersects(planner.found.cpus)) planner.note_unmoved(planned.reason, interrupt.label());
      if (interrupt.is_movable && is_kept(planner.settings, interrupt)) kept.insert(interrupt.number);
    }
  }
  if (planner.node.is_capture)
    return planner.found.left_alone.insert({Kind::kIrqbalanceCpus, Kind::kIrqbalanceInterrupts});
  if (moves && is_ours) plan_irqbalance(planner, kept);
}

}  // namespace coreward
