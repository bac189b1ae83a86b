#include "policy/quiet/tunable_planner.h"

#include <algorithm>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::array kItemNames{"interrupts",
                                "unbound workqueues",
                                "kernel threads",
                                "RPS",
                                "the lockup watchdog",
                                "vm.stat_interval",
                                "kernel.timer_migration",
                                "interval_probe_time_ms",
                                "cpuset partitions",
                                "the wake-up latency",
                                "the governor"};

constexpr const char* kNoLongerPlanned = "no longer planned";

bool is_interval(Tunable tunable) { return tunable == Tunable::kStatInterval || tunable == Tunable::kProbeInterval; }

// A partition is ended before its CPUs are given up, from the container upwards, and made the other way round. So a
// replacement can have the CPUs of its predecessor in the same pass.
auto place_in_order(const WantedTunable& want) {
  const Tunable tunable = want.id.tunable;
  const bool is_cpuset = tunable <= Tunable::kPartition;
  const auto depth = is_cpuset ? std::ranges::count(want.id.subject, '/') : 0;
  const int rank = static_cast<int>(tunable);
  return is_cpuset && want.restoring ? std::pair(-1 - rank, -depth) : std::pair(rank, depth);
}

}  // namespace

const RecordedTunable* TunablePlanner::recorded(const TunableId& id) const {
  const auto found = record_.tunables.find(id);
  return found == record_.tunables.end() ? nullptr : &found->second;
}

bool TunablePlanner::has_recorded(Tunable tunable) const {
  const auto first = record_.tunables.lower_bound({.tunable = tunable});
  return first != record_.tunables.end() && first->first.tunable == tunable;
}

bool TunablePlanner::is_ours(QuietItem item, std::initializer_list<Tunable> tunables) {
  if (!node.neighbours) {
    // An operator who turns the feature off gets the masks back all the same.
    if (!settings.is_enabled()) return true;
    leave_alone(tunables, node.neighbours.error());
    return false;
  }
  const auto neighbour = node.neighbours->find(item);
  if (neighbour == node.neighbours->end()) return true;
  left_alone_.insert(tunables);
  const std::string message =
      fmt::format("coreward leaves {} to {}", kItemNames.at(static_cast<std::size_t>(item)), neighbour->second) +
      (std::ranges::any_of(tunables, [&](Tunable one) { return has_recorded(one); })
           ? ", also where it had changed them before"
           : "");
  if (std::ranges::count(plan.warnings, message, &Diagnostic::message) == 0) warn("quiet-left-to-neighbour", message);
  return false;
}

std::optional<std::string> TunablePlanner::read(const TunableId& id) {
  Result<std::optional<std::string>> actual = node.read(id);
  if (actual) return *std::move(actual);
  settled_.insert(id);
  leave_alone({}, actual.error());
  return std::nullopt;
}

void TunablePlanner::leave_alone(std::initializer_list<Tunable> tunables, const Error& cause) {
  left_alone_.insert(tunables);
  plan.is_complete = false;
  const std::string message = cause.message + "; what depends on that is left as it is";
  if (std::ranges::count(plan.warnings, message, &Diagnostic::message) == 0) warn("quiet-unknown", message);
}

WantedTunable& TunablePlanner::want(WantedTunable wanted) {
  settled_.insert(wanted.id);
  return plan.tunables.emplace_back(std::move(wanted));
}

bool TunablePlanner::set(const TunableId& id, const std::string& value, const std::string& reason) {
  const std::optional<std::string> actual = read(id);
  if (!actual) return false;
  const RecordedTunable* known = recorded(id);
  want({.id = id,
        .value = value,
        .actual = *actual,
        .earlier = known != nullptr ? known->earlier : *actual,
        .reason = reason});
  return true;
}

WantedTunable& TunablePlanner::keep_off(const TunableId& id, const CpuSet& actual, const MaskRule& rule,
                                        std::string reason) {
  const RecordedTunable* known = recorded(id);
  WantedTunable wanted{.id = id, .actual = actual.str(), .reason = std::move(reason)};
  const bool we_wrote = known != nullptr && !known->written.empty();
  const bool is_ours = we_wrote && is_among(known->written, wanted.actual);
  const bool was_changed = known != nullptr && !is_ours && wanted.actual != known->earlier;
  // Somebody else's new mask that avoids the CPUs is the one to return to from now on, so that we never fight
  // irqbalance or an administrator.
  const bool is_good_choice = was_changed && rule.changes_are_deliberate && !actual.intersects(rule.avoided);
  // Turning the feature off still restores each mask that we wrote.
  const bool starts_afresh = known == nullptr || (is_good_choice && (settings.is_enabled() || !we_wrote));
  const CpuSet earlier = starts_afresh ? rule.without_us(actual) : CpuSet::parse(known->earlier).value_or(actual);
  wanted.earlier = earlier.str();

  // While the owners are unknown any CPU may be exclusive, so none is given back. Nor does the kernel take a mask whose
  // CPUs are all offline, so such a one stays in the record until they return.
  const bool can_return = earlier.intersects(machine.online);
  const CpuSet& base = !node.owners ? actual : can_return ? earlier : machine.online;
  wanted.restoring = rule.avoided.empty() && node.owners && (can_return || !settings.is_enabled());
  wanted.value = base.str();
  if (base.intersects(rule.avoided)) {
    for (const CpuSet& choice : rule.choices(base)) {
      if (!is_among(wanted.fallbacks, choice.str())) wanted.fallbacks.push_back(choice.str());
    }
    // A fallback that we once had to take stays.
    const auto taken = is_ours ? std::ranges::find(wanted.fallbacks, wanted.actual) : wanted.fallbacks.end();
    const auto chosen = taken != wanted.fallbacks.end() ? taken : wanted.fallbacks.begin();
    wanted.value = *chosen;
    wanted.fallbacks.erase(wanted.fallbacks.begin(), chosen + 1);
  }
  return want(std::move(wanted));
}

void TunablePlanner::forget(const TunableId& id) {
  if (recorded(id) != nullptr && !settled_.contains(id)) want({.id = id, .restoring = true});
}

std::vector<CpuSet> TunablePlanner::narrowed(const CpuSet& earlier) const {
  const CpuSet kept = earlier - avoided;
  return {kept.intersects(machine.online) ? kept : plan.housekeeping};
}

void TunablePlanner::note_unmoved(const std::string& reason, std::string name) {
  const auto same = std::ranges::find(plan.unmoved, reason, &Unmoved::reason);
  if (same == plan.unmoved.end()) return plan.unmoved.push_back({.reason = reason, .names = {std::move(name)}});
  same->names.push_back(std::move(name));
}

QuietPlan TunablePlanner::finish() && {
  for (const auto& [id, known] : record_.tunables) {
    if (settled_.contains(id) || left_alone_.contains(id.tunable) || !node.owners) continue;
    const std::optional<std::string> actual = read(id);
    if (settled_.contains(id)) continue;
    const TunableFile& file = file_for(id.tunable);
    // What is gone or was never written only leaves the record, and so does an interval that somebody has set since.
    if (!actual || known.written.empty() || (is_interval(id.tunable) && !is_among(known.written, *actual))) {
      forget(id);
    } else if (file.writer == TunableFile::Writer::kIrqbalanceSocket) {
      const std::string own = own_choice(id.tunable, known.earlier);
      want({.id = id, .value = own, .actual = last_told(known, own), .reason = kNoLongerPlanned, .restoring = true});
    } else if (id.tunable == Tunable::kExclusiveCpus) {
      const std::string others = exclusive_cpus_of_others(&known, *actual).str();
      want({.id = id,
            .value = others,
            .actual = *actual,
            .earlier = others,
            .reason = kNoLongerPlanned,
            .restoring = true});
    } else {
      const bool is_offline = file.form != TunableFile::Form::kText && !known.earlier.empty() &&
                              is_same_value(id.tunable, known.earlier, "", machine.online);
      want({.id = id,
            .value = is_offline ? machine.online.str() : known.earlier,
            .actual = *actual,
            .earlier = known.earlier,
            .reason = kNoLongerPlanned,
            .restoring = true});
    }
  }
  std::ranges::stable_sort(plan.tunables, {}, place_in_order);
  return std::move(plan);
}

}  // namespace coreward
