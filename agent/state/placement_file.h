#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "policy/plan/container_plan.h"
#include "topology/base/root.h"

namespace coreward {

inline constexpr const char* kPlacementFile = "/run/coreward/placement.json";

// A container that the kubelet is still trying to create or resize.
struct RefusedContainer {
  std::string uid;
  std::string namespace_name;
  std::string pod;
  std::string container;
  std::string reason;
  std::string message;

  // "default/web/app", printable.
  std::string label() const;
  bool operator==(const RefusedContainer&) const = default;
};

// What the service knows of containers, for `status` and for its own next start. The runtime's list outranks it.
struct PlacementState : Placement {
  int pid = 0;                    // of the service that saved it
  std::uint64_t start_ticks = 0;  // of that process, since ids are reused; 0 if unknown

  bool has_other_placer = false;  // so `pods` says nothing of where containers run
  std::uint64_t unplaced = 0;     // containers that started while we were away
  std::uint64_t refused = 0;
  std::vector<RefusedContainer> refusals;
  // Version 1 kept its own list of what to undo. It is only read, to be moved into the record.
  std::optional<Record> version1_record;

  bool operator==(const PlacementState&) const = default;
};

std::string format_placement(const PlacementState& state);
// Versions 1 to 3.
Result<PlacementState> parse_placement(std::string_view text);
// Nothing where placement has not run since the boot.
Result<std::optional<PlacementState>> load_placement(const Root& root);
// Nothing, too, before the first list from the runtime, and beside another placer.
std::optional<Placement> placed_containers_in(const std::optional<PlacementState>& state);
Result<std::optional<Placement>> load_placed_containers(const Root& root);
// For `status`, on a node where placement should be running.
PlacementState placement_status(const Root& root, Diagnostics& warnings);

}  // namespace coreward
