#include "policy/plan/undo.h"

#include <algorithm>
#include <set>
#include <utility>

namespace coreward {
namespace {

constexpr const char* kNoLongerPlanned = "no longer planned";

void note_cgroup_file(UndoEntry& entry, bool is_new, const Cgroup& cgroup, Kind kind, const std::optional<Value>& now,
                      const CpuSet& online) {
  entry.kubelet_writes = cgroup.kubelet_writes.contains(kind);
  const bool is_known = now && !std::holds_alternative<std::string>(*now) && *now != Value(CpuSet());
  // The kubelet sets a new quota at every resize, so the latest counts, and not the first.
  const bool has_quota = kind == Kind::kCpuQuota && is_known && *now != Value(kUnlimited);
  // A container has no earlier cpuset, since the runtime gives it ours from its first moment.
  const bool is_first =
      is_new && is_known && !is_workload(cgroup.role) && (kind != Kind::kCpus || *now != Value(online));
  if (has_quota || is_first) {
    entry.earlier = now;
  } else if (kind == Kind::kCpuQuota && cgroup.kubelet_quota && (is_new || cgroup.role == Role::kContainer)) {
    entry.earlier = static_cast<std::uint64_t>(*cgroup.kubelet_quota);
  }
}

// Should the write fail, the file or systemd still has our last value, so that stays ours too.
void note_written(UndoEntry& entry, const Desired& desired, const std::optional<Value>& now) {
  std::optional<Value> last = entry.written.empty() ? std::nullopt : std::optional(entry.written.back());
  if (now && is_among(entry.written, *now)) last = now;
  entry.written.clear();
  if (last && last != desired.value) entry.written.push_back(*last);
  entry.written.push_back(desired.value);
}

void note_rules_choice(UndoEntry& entry, const Desired& desired, const Value& now, const CpuSet& online) {
  if (std::exchange(entry.earlier, desired.earlier) != desired.earlier) entry.refusal.clear();
  const bool can_be_read = row_of(desired.kind()).via != Via::kIrqbalance;
  if (has_same_effect(now, desired.value, online)) {
    if (can_be_read) entry.written.assign(now == desired.earlier ? 0 : 1, now);
    return;
  }
  // If we are killed, the next run has to know each of these as ours.
  if (!can_be_read && entry.written.empty()) entry.written = {now};
  for (const Value& value : desired.fallbacks) {
    if (!is_among(entry.written, value)) entry.written.push_back(value);
  }
  if (!is_among(entry.written, desired.value)) entry.written.push_back(desired.value);
}

// The kernel refuses to clear a cpuset that is in use, so it gets all that it may have instead.
CpuSet widest_set(const Plan& plan, Role role, Kind kind, const Machine& machine) {
  if (kind == Kind::kMems) return machine.memory_nodes;
  if (plan.version == CgroupVersion::kV2) return machine.present;
  // v1 refuses an offline CPU, and one that the parent lacks.
  return is_placed(role) ? plan.pods_cpuset().value_or(machine.online) : machine.online;
}

Value earlier_value(const Plan& plan, const Cgroup& cgroup, Kind kind, const UndoEntry& entry, const Machine& machine) {
  // A resize gives a container a new quota, and may be the very reason why it has no CPUs of its own any more.
  if (kind == Kind::kCpuQuota && cgroup.role == Role::kContainer && cgroup.kubelet_quota)
    return static_cast<std::uint64_t>(*cgroup.kubelet_quota);
  const KindRow& row = row_of(kind, plan.version);
  if (!row.holds_cpus()) return entry.earlier.value_or(row.initial);
  // Its files have been given AllowedCPUs= since we confined it, and that is what it would have without us.
  const auto daemon = std::ranges::find(plan.daemons, cgroup.name.path, &HostDaemon::cgroup);
  if (kind == Kind::kCpus && daemon != plan.daemons.end() && daemon->has_cpuset) return daemon->cpus;
  const CpuSet all = widest_set(plan, cgroup.role, kind, machine);
  // On v1 the cgroup of a QoS class had only a copy of its parent's set, which may have changed since.
  const bool had_own_set =
      cgroup.role != Role::kPods && (cgroup.role != Role::kQos || plan.version == CgroupVersion::kV2);
  const CpuSet usable = entry.earlier && had_own_set ? cpus_in(*entry.earlier) & all : all;
  return usable.empty() ? all : usable;
}

bool is_wanted_below(const Plan& plan, const Resource& resource) {
  return std::ranges::any_of(plan.cgroups, [&](const Cgroup& cgroup) {
    return is_within(cgroup.name.path, resource.subject) && plan.find(resource.kind, cgroup.name.path) != nullptr;
  });
}

// `wanted` are the resources that the rules want.
void undo_cgroups(Plan& plan, const UndoLog& log, const std::set<Resource>& wanted, const Machine& machine) {
  std::map<std::string_view, Cgroup*> listed;
  for (auto* cgroups : {&plan.cgroups, &plan.other_cgroups}) {
    for (Cgroup& cgroup : *cgroups) listed.emplace(cgroup.name.path, &cgroup);
  }
  std::vector<Cgroup> unlisted;
  for (const auto& [path, logged] : log.cgroups) {
    const bool is_listed = listed.contains(path);
    const bool is_of_placement = is_placed(logged.role);
    const bool restores =
        is_of_placement ? is_listed || plan.ends_placement() : plan.covers(Part::kHost) && plan.restores_unlisted;
    const bool has_floor = log.find({Kind::kMemoryMin, path}) != nullptr;
    const bool restores_floor = has_floor && plan.covers(Part::kHost) && plan.restores_floors;
    if (!is_listed && !restores && !restores_floor && !(is_of_placement && plan.covers(Part::kContainers))) continue;
    if (!is_listed) unlisted.push_back({.role = logged.role, .name = logged.name, .workload = logged.workload});
    Cgroup& cgroup = is_listed ? *listed.at(path) : unlisted.back();
    cgroup.is_ours = logged.is_ours;
    cgroup.stays_in_log = !restores || has_floor != restores_floor;
    // The static policy has set the containers' cgroups since, so they only leave the log.
    if (is_workload(logged.role) && plan.has_static_policy) continue;
    if (restores && !is_listed && logged.role == Role::kPods && logged.is_ours && plan.pods_cgroup)
      plan.desired.push_back({{Kind::kCgroup, path}, kAbsent, "the kubelet's pods are elsewhere", /*restoring=*/true});
    for (const Resource& resource : log.files_of(path)) {
      const UndoEntry& entry = log.entries.at(resource);
      if (!(resource.kind == Kind::kMemoryMin ? restores_floor : restores)) continue;
      if (wanted.contains(resource) || cgroup.kubelet_writes.contains(resource.kind)) continue;
      if (entry.was_widened && is_wanted_below(plan, resource)) continue;
      plan.desired.push_back({.resource = resource,
                              .value = earlier_value(plan, cgroup, resource.kind, entry, machine),
                              .reason = is_of_placement && !is_listed ? "placement is off" : kNoLongerPlanned,
                              .restoring = true});
      if (row_of(resource.kind).undo == Undo::kUnlessSetSince) plan.desired.back().replaces = entry.written;
    }
  }
  std::ranges::move(unlisted, std::back_inserter(plan.other_cgroups));
}

Desired undo_of(const Resource& resource, const UndoEntry& entry, const std::optional<Value>& now,
                const CpuSet& online) {
  const KindRow& row = row_of(resource.kind);
  Desired undo{.resource = resource, .reason = kNoLongerPlanned, .restoring = true};
  // With nothing `seen`, it only leaves the log.
  if (!now || entry.written.empty() || (row.undo == Undo::kUnlessSetSince && !is_among(entry.written, *now)))
    return undo;
  undo.seen = row.via == Via::kIrqbalance ? last_told(resource.kind, entry) : *now;
  undo.value = row.undo == Undo::kBlank        ? CpuSet()
               : row.undo == Undo::kOthersCpus ? cpus_of_others(&entry, *now)
                                               : entry.earlier.value_or(*now);
  // The kernel takes no mask whose CPUs are all offline.
  if (row.undo == Undo::kEarlier && !undo.cpus().empty() && !undo.cpus().intersects(online)) undo.value = online;
  return undo;
}

}  // namespace

const UndoEntry* UndoLog::find(const Resource& resource) const {
  const auto found = entries.find(resource);
  return found == entries.end() ? nullptr : &found->second;
}

bool UndoLog::has(Kind kind) const {
  const auto first = entries.lower_bound({kind});
  return first != entries.end() && first->first.kind == kind;
}

std::vector<Resource> UndoLog::files_of(const std::string& path) const {
  std::vector<Resource> resources;
  for (const KindRow& row : all_rows()) {
    if (row.via != Via::kCgroupFile || &row != &row_of(row.kind)) continue;
    if (Resource resource{row.kind, path}; entries.contains(resource)) resources.push_back(std::move(resource));
  }
  return resources;
}

Cgroup& UndoLog::enter(const Cgroup& cgroup) {
  Cgroup& logged = cgroups[cgroup.name.path];
  logged.role = cgroup.role;
  logged.name = cgroup.name;
  logged.kubelet_needs = cgroup.kubelet_needs;
  if (!cgroup.workload.empty()) logged.workload = cgroup.workload;
  return logged;
}

UndoEntry& UndoLog::enter(const Cgroup* cgroup, const Desired& desired, const std::optional<Value>& now,
                          const CpuSet& online) {
  const auto [entry, is_new] = entries.try_emplace(desired.resource);
  if (cgroup != nullptr) note_cgroup_file(entry->second, is_new, *cgroup, desired.kind(), now, online);
  if (cgroup != nullptr && row_of(desired.kind()).undo == Undo::kUnlessSetSince)
    note_written(entry->second, desired, now);
  if (cgroup == nullptr && now) note_rules_choice(entry->second, desired, *now, online);
  return entry->second;
}

void UndoLog::merge(UndoLog other) {
  entries.merge(other.entries);
  cgroups.merge(other.cgroups);
  for (const auto& [path, cgroup] : other.cgroups) {
    if (cgroups.at(path).workload.empty()) cgroups.at(path).workload = cgroup.workload;
  }
}

Value last_told(Kind kind, const UndoEntry& entry) {
  if (!entry.written.empty()) return entry.written.size() == 1 ? entry.written.front() : "unknown";
  return row_of(kind).undo == Undo::kBlank ? CpuSet() : entry.earlier.value_or("");
}

CpuSet cpus_of_others(const UndoEntry* entry, const Value& now) {
  CpuSet others = cpus_in(now);
  if (entry == nullptr) return others;
  for (const Value& written : entry->written) others -= cpus_in(written) - cpus_in(entry->earlier.value_or(""));
  return others;
}

void add_undo(Plan& plan, const UndoLog& log, const Readings& readings, const Machine& machine) {
  std::set<Resource> wanted;
  for (const Desired& desired : plan.desired) {
    if (log.entries.contains(desired.resource)) wanted.insert(desired.resource);
  }
  undo_cgroups(plan, log, wanted, machine);
  if (!plan.quiet) return;
  for (const auto& [resource, now] : readings) {
    if (!now || !is_for_quiet_cpus(resource.kind) || wanted.contains(resource)) continue;
    // A partition could keep a container from the CPUs that the kubelet gives it next, so it ends even then.
    if (!plan.quiet->owners_are_known && !is_for_partitions(resource.kind)) continue;
    const UndoEntry* const entry = log.find(resource);
    if (entry != nullptr && !plan.quiet->left_alone.contains(resource.kind))
      plan.desired.push_back(undo_of(resource, *entry, *now, machine.online));
  }
}

}  // namespace coreward
