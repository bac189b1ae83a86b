#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/plan/node_plan.h"

// The one undo: what the record holds and a plan no longer wants gets its earlier value back.
namespace coreward {

// On v1, a property such as MemoryMax that we had to clear, since systemd ignores ours while it is set.
struct ClearedProperty {
  std::uint64_t value = 0;
  bool had_drop_in = false;

  bool operator==(const ClearedProperty&) const = default;
};

struct RecordedValue {
  // The file's text before we first wrote it; nothing if there was no such file, or if a cpuset confined nothing.
  std::optional<std::string> earlier{};
  bool had_drop_in = false;  // somebody else's runtime drop-in set this property before us
  bool kubelet_writes = false;
  bool had_no_tasks = false;  // a v1 cpuset that confined nobody, whatever its value, until we moved tasks into it
  // For a v1 cpuset: the values at which a child counts as following it. More than one while a move is unfinished.
  std::vector<CpuSet> followed{};
  bool was_widened = false;  // a v1 cpuset that we changed only because a cgroup below it needs more
  std::optional<ClearedProperty> cleared{};

  bool operator==(const RecordedValue&) const = default;
};

struct RecordedCgroup {
  Role role = Role::kPinned;
  std::string unit{};
  bool created = false;
  bool kubelet_needs = false;
  std::map<Attribute, RecordedValue> values{};
  std::string workload{};  // see `CgroupPlan::workload`

  bool operator==(const RecordedCgroup&) const = default;
};

struct RecordedTunable {
  std::string earlier{};
  // The value that we last wrote, which tells ours from a neighbour's. During a write it holds both the old and the
  // new value, since a crash can leave either.
  std::vector<std::string> written{};
  // The error with which the kernel refused to move this interrupt. We do not try again.
  std::string refusal{};

  bool operator==(const RecordedTunable&) const = default;
};

// All that we have set. It is saved before the writes that it describes, so that it outlives a kill.
struct Record {
  std::map<std::string, RecordedCgroup> cgroups;  // by path
  std::map<TunableId, RecordedTunable> tunables;
  std::string unknown_entries;     // a later version's, as JSON, to be saved again unchanged
  bool covers_containers = false;  // version 1 left them to placement.json
  bool differs_from_file = false;  // it was rebuilt or migrated
  Result<void> may_be_saved;       // or else why the file must stay as it is

  const RecordedValue* find(const std::string& path, Attribute attribute) const;
  // Notes the cgroup, and returns its entry.
  RecordedCgroup& enter(const CgroupPlan& cgroup);
  bool empty() const { return cgroups.empty() && tunables.empty() && unknown_entries.empty(); }
  bool operator==(const Record& other) const { return cgroups == other.cgroups && tunables == other.tunables; }
};

// What to record as the earlier value before `want` is written to a file that reads `actual`. `recorded` is null the
// first time.
std::optional<std::string> earlier_to_record(const CgroupPlan& cgroup, const WantedValue& want,
                                             const std::optional<std::string>& actual, const RecordedValue* recorded,
                                             const Machine& machine);

// The plan's cgroups in its order, then those that only the record knows, with the earlier values that are due.
std::vector<CgroupPlan> with_undo(const NodePlan& plan, const Record& record, const Machine& machine);

// The plan that wants nothing, and so restores all but what the kubelet also writes. `current` may be empty.
NodePlan plan_to_revert(const NodePlan& current, const Record& record);

}  // namespace coreward
