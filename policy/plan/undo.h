#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/plan/plan.h"

// The one undo: what the log holds and a plan no longer wants gets its earlier value back.
namespace coreward {

// On v1, a property such as MemoryMax that we had to clear, since systemd ignores ours while it is set.
struct ClearedProperty {
  std::uint64_t value = 0;
  bool had_drop_in = false;

  bool operator==(const ClearedProperty&) const = default;
};

struct UndoEntry {
  // The value before we first wrote it. Nothing if there was no such file, or if a cpuset confined nothing.
  std::optional<Value> earlier{};
  // The value that we last wrote, which tells ours from a neighbour's. During a write it holds the old and the new
  // value, since a crash can leave either. Of a cgroup's files only a floor and a v1 cpuset have it.
  std::vector<Value> written{};
  std::string refusal{};  // the kernel has refused to change it, so we do not try again

  bool had_drop_in = false;  // somebody else's runtime drop-in set this property before us
  bool kubelet_writes = false;
  bool had_no_tasks = false;  // a v1 cpuset that confined nobody, whatever its value, until we moved tasks into it
  bool was_widened = false;   // a v1 cpuset that we changed only because a cgroup below it needs more
  std::optional<ClearedProperty> cleared{};

  bool operator==(const UndoEntry&) const = default;
};

// All that we have set. It is saved before the writes that it describes, so that it outlives a kill.
struct UndoLog {
  std::map<Resource, UndoEntry> entries;
  std::map<std::string, Cgroup> cgroups;  // by path
  std::string unknown_entries;            // a later version's, as JSON, to be saved again unchanged
  bool covers_containers = false;         // version 1 left them to placement.json
  bool lacks_containers = false;          // placement ends, and no file tells what it has changed
  bool differs_from_file = false;         // it was rebuilt or migrated
  Result<void> may_be_saved;              // or else why the file must stay as it is

  const UndoEntry* find(const Resource& resource) const;
  bool has(Kind kind) const;
  bool has_partitions() const { return has(Kind::kExclusiveCpus) || has(Kind::kPartition); }
  // Other than those of partitions.
  bool has_quiet_entries() const { return !entries.empty() && entries.rbegin()->first.kind > Kind::kPartition; }
  // The resources of one cgroup's files that have an entry.
  std::vector<Resource> files_of(const std::string& path) const;
  Cgroup& enter(const Cgroup& cgroup);
  // Notes what it takes to undo `desired`, before that is written to a resource which holds `now`. `cgroup` is null for
  // the kinds that keep CPUs quiet.
  UndoEntry& enter(const Cgroup* cgroup, const Desired& desired, const std::optional<Value>& now, const CpuSet& online);
  // Takes over what this one lacks.
  void merge(UndoLog other);
  bool empty() const { return entries.empty() && cgroups.empty() && unknown_entries.empty(); }
  bool operator==(const UndoLog& other) const { return entries == other.entries && cgroups == other.cgroups; }
};

// What was read of single resources: nothing if the file, the interrupt or the process is gone.
using Readings = std::map<Resource, Result<std::optional<Value>>>;
// Nothing too if the resource was not read, or could not be.
inline std::optional<Value> value_in(const Readings& values, const Resource& resource) {
  const auto reading = values.find(resource);
  return reading == values.end() ? std::nullopt : reading->second.value_or(std::nullopt);
}

// irqbalance answers with what it has put into effect, which lags, so the log stands for its value. That is its own
// choice until we have told it something.
Value last_told(Kind kind, const UndoEntry& entry);
// CRI-O adds its partitions' CPUs to the same cpuset.cpus.exclusive as we do, so only what we added there is ours.
CpuSet cpus_of_others(const UndoEntry* entry, const Value& now);

// Adds the earlier value of all that the plan no longer wants, in the parts that it covers. `readings` have the log's
// entries for quiet CPUs.
void add_undo(Plan& plan, const UndoLog& log, const Readings& readings, const Machine& machine);

}  // namespace coreward
