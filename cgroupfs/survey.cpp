#include "cgroupfs/survey.h"

#include <algorithm>

#include <fmt/core.h>

#include "cgroupfs/host_tasks.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kWaitsForKubelet = "waits for the kubelet's next start";

bool is_stopped(const Target& target, const Observed& observed) {
  return target.name.comes_and_goes() && !observed.exists;
}

// On v2 a memory limit below use makes the kernel kill until it fits; a pids limit below use fails every fork.
std::optional<std::string> harm_of(const Goal& goal, const Observed& observed) {
  const Attribute limit = goal.file->limit;
  const auto use = observed.in_use.find(limit);
  if (use == observed.in_use.end()) return std::nullopt;
  const std::uint64_t wanted = std::get<std::uint64_t>(goal.value);
  const std::optional<AttributeValue> actual = goal.file->parse(observed.text(limit).value_or("max"));
  if (actual && wanted > std::get<std::uint64_t>(*actual)) return std::nullopt;
  if (wanted >= (limit == Attribute::kMemory ? use->second + use->second / 10 : use->second)) return std::nullopt;
  const std::string used = limit == Attribute::kMemory
                               ? human_bytes(use->second) + " is in use, and the limit needs 10% on top"
                               : fmt::format("{} tasks are running", use->second);
  return used + "; reserve more, or use --force";
}

}  // namespace

std::string_view status_word(State state) {
  constexpr std::array kWords{"ok", "drift", "ok", "drift", "pending", "stopped", "drift"};
  return kWords.at(static_cast<std::size_t>(state));
}

std::string_view outcome_word(State state) {
  constexpr std::array kWords{"ok", "would-change", "changed", "held", "pending", "stopped", "failed"};
  return kWords.at(static_cast<std::size_t>(state));
}

bool in_sync(const std::vector<Difference>& items) {
  return std::none_of(items.begin(), items.end(), [](const Difference& item) { return item.is_drift(); });
}

Controllers needed_controllers(const Target& target, const Observed& observed, const Hierarchy& hierarchy) {
  if (!target.planned || is_stopped(target, observed)) return {};
  // What we create is fit for the kubelet to enforce later. An existing slice gets no more than it needs, because
  // the cpu controller changes how its processes are scheduled.
  if (target.kubelet_needs || (target.role != Role::kPinned && (target.ours || !observed.exists)))
    return hierarchy.controllers();
  Controllers needed;
  for (const Goal& goal : target.goals) {
    if (!goal.restoring && !goal.pending && hierarchy.has(goal.file->controller)) needed.insert(goal.file->controller);
  }
  return needed;
}

std::optional<Difference> compare_structure(const Target& target, const Observed& observed,
                                            const Hierarchy& hierarchy) {
  if (!target.planned || is_stopped(target, observed)) return std::nullopt;
  if (!observed.exists) return Difference{target.name.path, kCgroupItem, std::nullopt, "present", State::kDiffers, ""};
  Controllers wanted = needed_controllers(target, observed, hierarchy);
  wanted.insert(observed.controllers.begin(), observed.controllers.end());
  if (wanted == observed.controllers) return std::nullopt;
  return Difference{target.name.path, kControllersItem, names_of(observed.controllers),
                    names_of(wanted), State::kDiffers,  ""};
}

Difference compare_goal(const Target& target, const Goal& goal, const Observed& observed, const Hierarchy& hierarchy,
                        bool force) {
  const AttributeFile& file = *goal.file;
  Difference item{target.name.path, file.name,       observed.text(file.limit),
                  goal.text(),      State::kDiffers, goal.restoring ? "no longer planned" : ""};
  const auto with = [&item](State state, std::string note) {
    item.state = state;
    item.note = std::move(note);
    return item;
  };

  if (observed.meets(goal)) {
    // v2 takes any cpuset, and quietly grants less, or something else, if a parent lacks those CPUs.
    const bool overruled = file.limit == Attribute::kCpus && !goal.restoring && observed.effective_cpus &&
                           observed.is_granted(std::get<CpuSet>(goal.value)) == false;
    if (overruled) {
      return with(State::kFailed, fmt::format("only {} is granted; widen the cpuset of a parent cgroup, or keep the "
                                              "rest out of the cpuset partition that has it",
                                              (*observed.effective_cpus | observed.partitioned_cpus).shown()));
    }
    if (goal.next.value_or(goal.value) == goal.value) return with(State::kInPlace, "");
    item.wanted = file.format(*goal.next);
    return with(State::kPending, kWaitsForKubelet);
  }
  if (goal.pending) return with(State::kPending, kWaitsForKubelet);
  if (is_stopped(target, observed) && !goal.restoring)
    return with(State::kStopped, target.name.unit + " is not running");
  if (!hierarchy.has(file.controller)) {
    return with(State::kFailed,
                fmt::format("the kernel offers no {} controller here; look for cgroup_disable= in /proc/cmdline",
                            name_of(file.controller)));
  }
  if (const std::optional<std::string> harm = harm_of(goal, observed); harm && !force) return with(State::kHeld, *harm);
  return item;
}

Difference failed(Difference item, std::string why) {
  item.state = State::kFailed;
  item.note = std::move(why);
  return item;
}

Difference concluded(Difference item, const Result<void>& outcome) {
  if (!outcome) return failed(std::move(item), outcome.error().message);
  item.state = State::kChanged;
  return item;
}

Difference stray_tasks_item(const std::string& cgroup, std::size_t strays) {
  return {cgroup, kTasksItem, fmt::format("{} unpinned", strays), "all pinned", State::kDiffers, ""};
}

Result<std::vector<Difference>> survey(const Root& root, const Hierarchy& hierarchy, const std::vector<Target>& targets,
                                       bool force) {
  const StrayTasks strays = find_stray_tasks(root, hierarchy, targets);
  std::vector<Difference> items;
  for (const Target& target : targets) {
    const Observed observed = TRY(observe(root, hierarchy, target));
    if (std::optional<Difference> item = compare_structure(target, observed, hierarchy))
      items.push_back(std::move(*item));
    for (const Goal& goal : target.goals) {
      Difference item = compare_goal(target, goal, observed, hierarchy, force);
      if (!goal.restoring || item.state != State::kInPlace) items.push_back(std::move(item));
    }
    for (const auto& [cgroup, tasks] : strays) {
      if (cgroup == target.name.path) items.push_back(stray_tasks_item(cgroup, tasks.size()));
    }
  }
  return items;
}

}  // namespace coreward
