#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "policy/plan/placement.h"
#include "topology/base/root.h"

namespace coreward {

inline constexpr const char* kPlacementFile = "/run/coreward/placement.json";

std::string format_placement(const Placement& state);
// Versions 1 to 3.
Result<Placement> parse_placement(std::string_view text);
// Nothing where placement has not run since the boot.
Result<std::optional<Placement>> load_placement(const Root& root);
// Nothing, too, before the first list from the runtime, and beside another placer.
Result<std::optional<Placement>> load_placed_containers(const Root& root);
// For `status`, on a node where placement should be running.
Placement placement_status(const Root& root, Diagnostics& warnings);

}  // namespace coreward
