#include "policy/plan/diff.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include <fmt/core.h>

namespace coreward {
namespace {

constexpr const char* kWaitsForKubelet = "waits for the kubelet's next start";

// On v2 a memory limit below use makes the kernel kill until it fits; a pids limit below use fails every fork.
std::optional<std::string> harm_of(const KindRow& row, const Desired& desired, const Reading& now) {
  if (!now.in_use) return std::nullopt;
  const std::uint64_t limit = std::get<std::uint64_t>(desired.value);
  const auto* const present = now.value ? std::get_if<std::uint64_t>(&*now.value) : nullptr;
  const bool is_memory = row.notation == Notation::kBytes;
  if ((present != nullptr && limit > *present) || limit >= *now.in_use + (is_memory ? *now.in_use / 10 : 0))
    return std::nullopt;
  return (is_memory ? human_bytes(*now.in_use) + " is in use, and the limit needs 10% on top"
                    : fmt::format("{} tasks are running", *now.in_use)) +
         "; reserve more, or use --force";
}

// v2 takes any cpuset, and quietly grants less, or something else, if a parent lacks those CPUs.
Change overruled(Change change, const Cgroup& cgroup, const CpuSet& granted) {
  if (!is_workload(cgroup.role)) {
    return change.with(Outcome::kFailed, fmt::format("only {} is granted; widen the cpuset of a parent cgroup, or keep "
                                                     "the rest out of the cpuset partition that has it",
                                                     granted.shown()));
  }
  change.from = granted.str();
  return change.with(Outcome::kFailed,
                     "a cpuset partition or a parent cgroup overrules its cpuset; restart a container whose partition "
                     "has not followed it");
}

// Those that it has, and those that it lacks.
std::string with_missing_controllers(const Desired& desired, const Value& now) {
  return names_of(parse_controllers(std::get<std::string>(desired.value) + " " + std::get<std::string>(now)));
}

}  // namespace

bool Subject::is_planned() const {
  return std::ranges::any_of(items, [](const Item& item) { return !item.desired->restoring; });
}

const Subject::Item* Subject::find(Kind kind) const {
  const auto found = std::ranges::find_if(items, [kind](const Item& item) { return item.desired->kind() == kind; });
  return found == items.end() ? nullptr : &*found;
}

// Quiet CPUs come first, since a container may be waiting for them, and the host's tasks last, when their cpusets
// exist.
std::vector<Subject> subjects_of(const Plan& plan) {
  std::vector<Subject> cgroups;
  for (const auto* listed : {&plan.cgroups, &plan.other_cgroups}) {
    for (const Cgroup& cgroup : *listed) {
      const bool stays_placed = is_placed(cgroup.role) && !plan.ends_placement();
      cgroups.push_back({.cgroup = &cgroup, .part = stays_placed ? Part::kContainers : Part::kHost});
    }
  }
  // Parents first, since on v1 a child cannot have what its parent lacks.
  std::ranges::stable_sort(cgroups, {},
                           [](const Subject& one) { return std::ranges::count(one.cgroup->name.path, '/'); });
  std::unordered_map<std::string_view, Subject*> by_path;
  for (Subject& subject : cgroups) by_path.emplace(subject.cgroup->name.path, &subject);

  std::vector<Subject> subjects;
  Subject tasks;
  for (const Desired& desired : plan.desired) {
    if (is_for_quiet_cpus(desired.kind())) {
      subjects.push_back({.part = Part::kQuiet, .items = {{&desired, {desired.seen}}}});
    } else {
      (desired.kind() == Kind::kTasks ? tasks : *by_path.at(desired.resource.subject)).items.push_back({&desired});
    }
  }
  std::ranges::move(cgroups, std::back_inserter(subjects));
  if (!tasks.items.empty()) subjects.push_back(std::move(tasks));
  std::erase_if(subjects, [&](const Subject& subject) { return !plan.covers(subject.part); });
  return subjects;
}

std::string_view status_word(Outcome outcome) {
  constexpr std::array kWords{"ok", "drift", "ok", "drift", "pending", "stopped", "drift", "unmovable"};
  return kWords.at(static_cast<std::size_t>(outcome));
}

std::string_view outcome_word(Outcome outcome) {
  constexpr std::array kWords{"ok", "would-change", "changed", "held", "pending", "stopped", "failed", "unmovable"};
  return kWords.at(static_cast<std::size_t>(outcome));
}

Change Change::with(Outcome other, std::string why) const {
  Change change = *this;
  change.outcome = other;
  change.note = std::move(why);
  return change;
}

Change Change::after(const Result<void>& written) const {
  return written ? with(Outcome::kChanged, note) : with(Outcome::kFailed, written.error().message);
}

bool in_sync(const Changes& changes) { return std::ranges::none_of(changes, &Change::is_drift); }

bool is_in_place(const Desired& desired, const Reading& reading, const CpuSet& online) {
  const Kind kind = desired.kind();
  // What is gone needs no restoring, and an absent cgroup is reported once, and not for its controllers too.
  if (!reading.value) return desired.restoring || kind == Kind::kControllers;
  const Value& now = *reading.value;
  if (kind == Kind::kControllers) return Value(with_missing_controllers(desired, now)) == now;
  if (desired.restoring && !desired.replaces.empty() && !is_among(desired.replaces, now)) return true;
  // A restored mask gets its offline CPUs back too.
  if (is_for_quiet_cpus(kind) && !desired.restoring) return has_same_effect(now, desired.value, online);
  // A blank cpuset confines nothing, and on v2 it follows its parent's.
  if (!is_for_quiet_cpus(kind) && now == Value(CpuSet())) return desired.restoring || reading.granted == desired.cpus();
  // Any quota that is there again is the kubelet's, and newer than the one in the undo log.
  return now == desired.value || (desired.restoring && kind == Kind::kCpuQuota && now != Value(kUnlimited));
}

Change compare(const Plan& plan, const Subject& subject, const Subject::Item& item, bool force) {
  const Desired& desired = *item.desired;
  const Reading& now = item.reading;
  const KindRow& row = plan.row(desired);
  const Cgroup* const cgroup = subject.cgroup;
  const bool tells_reason = desired.restoring || subject.part != Part::kHost;
  Change change{.resource = desired.resource,
                .file = row.file,
                .to = row.format(desired.value),
                .note = tells_reason ? desired.reason : "",
                .part = subject.part,
                .workload = cgroup != nullptr ? cgroup->workload : ""};
  if (now.value) change.from = now.text.empty() ? row.format(*now.value) : now.text;
  if (now.value && desired.kind() == Kind::kControllers) change.to = with_missing_controllers(desired, *now.value);

  if (is_in_place(desired, now, plan.online) || (row.via == Via::kStructure && subject.is_stopped())) {
    if (cgroup != nullptr && !desired.restoring && now.granted && *now.granted != desired.cpus())
      return overruled(change, *cgroup, *now.granted);
    if (desired.next.value_or(desired.value) != desired.value) {
      change.to = row.format(*desired.next);
      return change.with(Outcome::kPending, kWaitsForKubelet);
    }
    change.outcome = Outcome::kInPlace;
    return change;
  }
  if (desired.pending) return change.with(Outcome::kPending, kWaitsForKubelet);
  if (!desired.held_because.empty()) return change.with(Outcome::kHeld, desired.held_because);
  if (cgroup != nullptr && subject.is_stopped() && !desired.restoring)
    return change.with(Outcome::kStopped, cgroup->name.unit + " is not running");
  if (row.via == Via::kCgroupFile && !plan.controllers.contains(row.controller)) {
    return change.with(Outcome::kFailed,
                       fmt::format("the kernel offers no {} controller here; look for cgroup_disable= in /proc/cmdline",
                                   name_of(row.controller)));
  }
  const std::optional<std::string> harm = force ? std::nullopt : harm_of(row, desired, now);
  return harm ? change.with(Outcome::kHeld, *harm) : change;
}

Changes diff(const Plan& plan, const std::vector<Subject>& observed, bool force) {
  std::vector<std::pair<const Subject::Item*, const Subject*>> items;
  for (const Subject& subject : observed) {
    for (const Subject::Item& item : subject.items) items.emplace_back(&item, &subject);
  }
  std::ranges::sort(items, {}, [](const auto& entry) { return entry.first->desired; });
  Changes changes;
  changes.reserve(items.size());
  for (const auto& [item, subject] : items) {
    Change change = compare(plan, *subject, *item, force);
    const Value now = item->reading.value.value_or("");
    if (change.outcome == Outcome::kDiffers && !item->desired->restoring && is_among(item->desired->replaces, now))
      change = change.with(Outcome::kPending, "the use has changed, and the next pass follows it");
    const Via via = plan.row(*item->desired).via;
    const bool is_of_container =
        subject->part == Part::kContainers || (subject->part == Part::kQuiet && !plan.keeps_cpus_quiet());
    const bool is_always_listed =
        !item->desired->restoring && !is_of_container && via != Via::kStructure && via != Via::kTasks;
    if (is_always_listed || change.is_drift()) changes.push_back(std::move(change));
  }
  return changes;
}

}  // namespace coreward
