#include "policy/quiet/quiet_planner.h"

#include <algorithm>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::array kItemNames{
    "interrupts",          "unbound workqueues", "kernel threads",         "RPS",
    "the lockup watchdog", "vm.stat_interval",   "kernel.timer_migration", "interval_probe_time_ms",
    "the wake-up latency", "the governor"};

}  // namespace

const std::string* neighbour_with(QuietItem item, const QuietInputs& node, const UndoLog& log) {
  if (!node.neighbours || !node.neighbours->contains(item)) return nullptr;
  // CRI-O's hook takes some of the quiet CPUs out of the same masks, so it never undoes our work. We step in where it
  // misses a container, and the interrupts then stay ours, so that they get their masks back.
  const bool steps_in = item == QuietItem::kInterrupts && node.interrupts_are_crios &&
                        ((node.tuning && node.tuning->crio_misses_interrupts) || log.has(Kind::kDefaultAffinity));
  return steps_in ? nullptr : &node.neighbours->at(item);
}

bool QuietPlanner::is_ours(QuietItem item, std::initializer_list<Kind> kinds) {
  if (!node.neighbours) {
    // An operator who turns the feature off gets the masks back all the same.
    if (settings.is_enabled()) leave_alone(kinds, node.neighbours.error());
    return !settings.is_enabled();
  }
  const std::string* const neighbour = neighbour_with(item, node, log);
  if (neighbour == nullptr) return true;
  found.left_alone.insert(kinds);
  const bool had_changed = std::ranges::any_of(kinds, [&](Kind kind) { return log.has(kind); });
  warn("quiet-left-to-neighbour",
       fmt::format("coreward leaves {} to {}{}", kItemNames.at(static_cast<std::size_t>(item)), *neighbour,
                   had_changed ? ", also where it had changed them before" : ""));
  return false;
}

void QuietPlanner::leave_alone(std::initializer_list<Kind> kinds, const Error& cause) {
  found.left_alone.insert(kinds);
  found.is_complete = false;
  warn("quiet-unknown", cause.message + "; what depends on that is left as it is");
}

std::optional<Value> QuietPlanner::value_of(const Resource& resource) const { return value_in(node.values, resource); }

bool QuietPlanner::is_unreadable(const Resource& resource) const {
  const auto reading = node.values.find(resource);
  return reading != node.values.end() && !reading->second;
}

Desired* QuietPlanner::set(const Resource& resource, Value value, const std::string& reason) {
  if (is_unreadable(resource)) leave_alone({}, node.values.at(resource).error());
  const std::optional<Value> now = value_of(resource);
  if (!now) return nullptr;
  const UndoEntry* const entry = log.find(resource);
  return &want({.resource = resource,
                .value = std::move(value),
                .reason = reason,
                .seen = now,
                .earlier = entry != nullptr ? entry->earlier : now});
}

Desired& QuietPlanner::keep_off(Resource resource, const CpuSet& now, const MaskRule& rule, std::string reason) {
  const UndoEntry* const entry = log.find(resource);
  Desired& desired = want({.resource = std::move(resource), .reason = std::move(reason), .seen = now});
  const bool we_wrote = entry != nullptr && !entry->written.empty();
  const bool is_ours = we_wrote && is_among(entry->written, desired.seen);
  const bool was_changed = entry != nullptr && !is_ours && desired.seen != entry->earlier;
  // Somebody else's new mask that avoids the CPUs is the one to return to from now on, so that we never fight
  // irqbalance or an administrator.
  const bool is_good_choice = was_changed && rule.changes_are_deliberate && !now.intersects(rule.avoided);
  // Turning the feature off still restores each mask that we wrote.
  const bool starts_afresh =
      entry == nullptr || !entry->earlier || (is_good_choice && (settings.is_enabled() || !we_wrote));
  const CpuSet& earlier = cpus_in(desired.earlier.emplace(starts_afresh ? rule.without_us(now) : *entry->earlier));

  // While the owners are unknown any CPU may be exclusive, so none is given back. Nor does the kernel take a mask whose
  // CPUs are all offline, so such a one stays in the log until they return.
  const bool can_return = earlier.intersects(machine.online);
  const CpuSet& base = !owners ? now : can_return ? earlier : machine.online;
  desired.restoring = rule.avoided.empty() && owners && (can_return || !settings.is_enabled());
  if (!base.intersects(rule.avoided)) {
    desired.value = base;
    return desired;
  }
  std::vector<Value>& choices = desired.fallbacks;
  for (CpuSet& mask : rule.choices(base)) {
    if (Value choice = std::move(mask); !is_among(choices, choice)) choices.push_back(std::move(choice));
  }
  // A fallback that we once had to take stays.
  const auto taken = is_ours ? std::ranges::find(choices, *desired.seen) : choices.end();
  const auto chosen = taken != choices.end() ? taken : choices.begin();
  desired.value = std::move(*chosen);
  choices.erase(choices.begin(), chosen + 1);
  return desired;
}

std::vector<CpuSet> QuietPlanner::narrowed(const CpuSet& earlier) const {
  const CpuSet kept = earlier - avoided;
  return {kept.intersects(machine.online) ? kept : found.housekeeping};
}

void QuietPlanner::warn(const char* id, std::string message) {
  if (Diagnostic warning{id, std::move(message)}; !is_among(found.warnings, warning))
    found.warnings.push_back(std::move(warning));
}

void QuietPlanner::note_unmoved(const std::string& reason, std::string name) {
  const auto same = std::ranges::find(found.unmoved, reason, &Unmoved::reason);
  if (same == found.unmoved.end()) return found.unmoved.push_back({.reason = reason, .names = {std::move(name)}});
  same->names.push_back(std::move(name));
}

}  // namespace coreward
