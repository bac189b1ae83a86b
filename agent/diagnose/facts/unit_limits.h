#pragma once

#include <map>
#include <string>
#include <string_view>

#include "policy/kind.h"
#include "topology/base/root.h"
#include "topology/machine.h"

namespace coreward {

// What systemd writes to a cgroup's file at a reload.
struct UnitLimit {
  Value value;
  std::string assignment;  // the last one, as spelled
  std::string file;
  std::uint64_t tolerance = 0;  // systemd's versions round a percentage differently
};
using UnitLimits = std::map<Kind, UnitLimit>;

// The limits that a slice's files set. It fails where systemd's runtime files cannot be seen, since most are set there.
Result<UnitLimits> read_unit_limits(const Root& root, const Machine& machine, const std::string& unit);

// Only the lines of a unit file that read_unit_limits uses, for a snapshot.
std::string limit_lines_of(std::string_view unit_file);

}  // namespace coreward
