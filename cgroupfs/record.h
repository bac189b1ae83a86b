#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/plan/node_plan.h"
#include "topology/base/root.h"

namespace coreward {

// Under /run, so that it goes at a reboot together with the cgroups that it describes.
inline constexpr const char* kRecordFile = "/run/coreward/record.json";

struct RecordedLimit {
  // The file's text before we took it on; nothing if there was no such file, or if a cpuset confined nothing.
  std::optional<std::string> earlier;
  bool had_drop_in = false;  // somebody else's runtime drop-in set this property before us
  bool kubelet_writes = false;
  // For a v1 cpuset: the values at which a child counts as following it. More than one while a move is unfinished.
  std::vector<CpuSet> followed;

  bool operator==(const RecordedLimit&) const = default;
};

struct RecordedCgroup {
  Role role = Role::kPinned;
  std::string unit;
  bool created = false;
  bool kubelet_needs = false;
  std::map<Attribute, RecordedLimit> limits;

  bool operator==(const RecordedCgroup&) const = default;
};

// What we have taken on, by cgroup path. It is saved before the writes that it describes, so that it outlives a kill.
using Record = std::map<std::string, RecordedCgroup>;

std::string format_record(const Record& record, CgroupVersion version);
Result<Record> parse_record(std::string_view text);
// Empty where nothing was ever applied.
Result<Record> load_record(const Root& root);

}  // namespace coreward
