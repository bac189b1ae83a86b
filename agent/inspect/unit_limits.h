#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "policy/limit.h"
#include "topology/root.h"

namespace coreward {

// The limits that a slice's files set. Nothing where systemd's runtime files cannot be seen, since most are set there.
std::optional<std::set<Limit>> read_unit_limits(const Root& root, const std::string& unit);

// The lines of a unit's file that are looked at.
std::string limit_lines_of(std::string_view unit_file);

}  // namespace coreward
