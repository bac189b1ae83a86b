#include "cgroupfs/survey.h"

#include <algorithm>

#include <fmt/core.h>

#include "cgroupfs/host_tasks.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kWaitsForKubelet = "waits for the kubelet's next start";

bool is_stopped(const CgroupPlan& cgroup, const Observed& observed) {
  return cgroup.comes_and_goes() && !observed.exists;
}

// On v2 a memory limit below use makes the kernel kill until it fits; a pids limit below use fails every fork.
std::optional<std::string> harm_of(const WantedValue& want, const Observed& observed) {
  const Attribute attribute = want.attribute;
  const auto use = observed.in_use.find(attribute);
  if (use == observed.in_use.end()) return std::nullopt;
  const std::uint64_t wanted = std::get<std::uint64_t>(want.value);
  const std::optional<AttributeValue> actual = want.file->parse(observed.text(attribute).value_or("max"));
  if (actual && wanted > std::get<std::uint64_t>(*actual)) return std::nullopt;
  if (wanted >= (attribute == Attribute::kMemory ? use->second + use->second / 10 : use->second)) return std::nullopt;
  const std::string used = attribute == Attribute::kMemory
                               ? human_bytes(use->second) + " is in use, and the limit needs 10% on top"
                               : fmt::format("{} tasks are running", use->second);
  return used + "; reserve more, or use --force";
}

}  // namespace

std::string_view status_word(State state) {
  constexpr std::array kWords{"ok", "drift", "ok", "drift", "pending", "stopped", "drift", "unmovable"};
  return kWords.at(static_cast<std::size_t>(state));
}

std::string_view outcome_word(State state) {
  constexpr std::array kWords{"ok", "would-change", "changed", "held", "pending", "stopped", "failed", "unmovable"};
  return kWords.at(static_cast<std::size_t>(state));
}

void name_workloads(std::vector<Difference>& items, const NodePlan& plan, const Record& record) {
  std::map<std::string_view, std::string_view> names;
  for (const CgroupPlan& cgroup : plan.cgroups) names.emplace(cgroup.name.path, cgroup.workload);
  for (const auto& [path, cgroup] : record.cgroups) names.emplace(path, cgroup.workload);
  for (Difference& item : items) {
    if (const auto name = names.find(item.cgroup); name != names.end() && !item.tunable) item.workload = name->second;
  }
}

bool in_sync(const std::vector<Difference>& items) {
  return std::ranges::none_of(items, [](const Difference& difference) { return difference.is_drift(); });
}

Controllers needed_controllers(const CgroupPlan& cgroup, const Observed& observed, const Hierarchy& hierarchy) {
  if (!cgroup.is_planned() || is_stopped(cgroup, observed)) return {};
  // What we create is fit for the kubelet to enforce later. An existing slice gets no more than it needs, because
  // the cpu controller changes how its processes are scheduled.
  if (cgroup.kubelet_needs || (cgroup.role != Role::kPinned && (cgroup.is_ours || !observed.exists)))
    return hierarchy.controllers();
  Controllers needed;
  for (const WantedValue& want : cgroup.wants) {
    if (!want.restoring && !want.pending && want.held_because.empty() && hierarchy.has(want.file->controller))
      needed.insert(want.file->controller);
  }
  return needed;
}

std::optional<Difference> compare_structure(const CgroupPlan& cgroup, const Observed& observed,
                                            const Hierarchy& hierarchy) {
  if (!cgroup.is_planned() || is_workload(cgroup.role) || is_stopped(cgroup, observed)) return std::nullopt;
  if (!observed.exists) return Difference{.cgroup = cgroup.name.path, .file = kCgroupItem, .wanted = "present"};
  Controllers wanted = needed_controllers(cgroup, observed, hierarchy);
  wanted.insert(observed.controllers.begin(), observed.controllers.end());
  if (wanted == observed.controllers) return std::nullopt;
  return Difference{.cgroup = cgroup.name.path,
                    .file = kControllersItem,
                    .actual = names_of(observed.controllers),
                    .wanted = names_of(wanted)};
}

Difference compare_value(const CgroupPlan& cgroup, const WantedValue& want, const Observed& observed,
                         const Hierarchy& hierarchy, bool force) {
  const AttributeFile& file = *want.file;
  Difference difference{.cgroup = cgroup.name.path,
                        .file = file.name,
                        .actual = observed.text(want.attribute),
                        .wanted = want.text(),
                        .note = want.restoring || is_workload(cgroup.role) ? want.reason : ""};
  const auto with = [&difference](State state, std::string note) {
    difference.state = state;
    difference.note = std::move(note);
    return difference;
  };

  if (observed.meets(want)) {
    // v2 takes any cpuset, and quietly grants less, or something else, if a parent lacks those CPUs.
    const bool overruled = file.attribute == Attribute::kCpus && !want.restoring && observed.effective_cpus &&
                           observed.is_granted(std::get<CpuSet>(want.value)) == false;
    if (overruled && is_workload(cgroup.role)) {
      difference.actual = (*observed.effective_cpus | observed.partitioned_cpus).str();
      return with(State::kFailed,
                  "a cpuset partition or a parent cgroup overrules its cpuset; restart a container whose partition has "
                  "not followed it");
    }
    if (overruled) {
      return with(State::kFailed, fmt::format("only {} is granted; widen the cpuset of a parent cgroup, or keep the "
                                              "rest out of the cpuset partition that has it",
                                              (*observed.effective_cpus | observed.partitioned_cpus).shown()));
    }
    if (want.next.value_or(want.value) == want.value) return with(State::kInPlace, "");
    difference.wanted = file.format(*want.next);
    return with(State::kPending, kWaitsForKubelet);
  }
  if (want.pending) return with(State::kPending, kWaitsForKubelet);
  if (!want.held_because.empty()) return with(State::kHeld, want.held_because);
  if (is_stopped(cgroup, observed) && !want.restoring)
    return with(State::kStopped, cgroup.name.unit + " is not running");
  if (!hierarchy.has(file.controller)) {
    return with(State::kFailed,
                fmt::format("the kernel offers no {} controller here; look for cgroup_disable= in /proc/cmdline",
                            name_of(file.controller)));
  }
  if (const std::optional<std::string> harm = harm_of(want, observed); harm && !force) return with(State::kHeld, *harm);
  return difference;
}

Difference compare_tunable(const WantedTunable& want, const CpuSet& online) {
  const Tunable tunable = want.id.tunable;
  // A restored mask gets its offline CPUs back too.
  const bool is_in_place =
      want.restoring ? want.actual == want.value : is_same_value(tunable, want.actual, want.value, online);
  return {.cgroup = want.id.folder(),
          .file = file_for(tunable).file,
          .actual = want.actual,
          .wanted = want.value,
          .state = is_in_place ? State::kInPlace : State::kDiffers,
          .note = want.reason,
          .tunable = tunable};
}

Difference failed(Difference difference, std::string why) {
  difference.state = State::kFailed;
  difference.note = std::move(why);
  return difference;
}

Difference concluded(Difference difference, const Result<void>& outcome) {
  if (!outcome) return failed(std::move(difference), outcome.error().message);
  difference.state = State::kChanged;
  return difference;
}

Difference stray_tasks_item(const std::string& cgroup, std::size_t strays) {
  return {.cgroup = cgroup, .file = kTasksItem, .actual = fmt::format("{} unpinned", strays), .wanted = "all pinned"};
}

Result<std::vector<Difference>> survey(const Root& root, const Hierarchy& hierarchy,
                                       const std::vector<CgroupPlan>& cgroups, bool force) {
  const StrayTasks strays = find_stray_tasks(root, hierarchy, cgroups);
  std::vector<Difference> items;
  for (const CgroupPlan& cgroup : cgroups) {
    const Observed observed = TRY(observe(root, hierarchy, cgroup));
    if (std::optional<Difference> difference = compare_structure(cgroup, observed, hierarchy))
      items.push_back(std::move(*difference));
    for (const WantedValue& want : cgroup.wants) {
      Difference difference = compare_value(cgroup, want, observed, hierarchy, force);
      if (difference.is_drift() || (!is_workload(cgroup.role) && !want.restoring))
        items.push_back(std::move(difference));
    }
    for (const auto& [path, tasks] : strays) {
      if (path == cgroup.name.path) items.push_back(stray_tasks_item(path, tasks.size()));
    }
  }
  return items;
}

}  // namespace coreward
