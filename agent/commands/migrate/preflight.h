#pragma once

#include "agent/commands/migrate/migrate.h"
#include "agent/diagnose/facts/facts.h"
#include "agent/state/migration_file.h"

namespace coreward {

struct Preflight {
  Migration migration;
  // The node is where it should be, so that at most the kubelet's files change, and nothing has to be undone.
  bool is_there = false;
};

// Adds the moves, the blockers and the warnings to `report`. Nothing if no step can be told.
Result<std::optional<Preflight>> preflight(const Facts& facts, const ConfigOverrides& overrides, bool kubelet_is_up,
                                           MigrationReport& report);
// The same for `setup`, and for `setup --undo`.
Result<std::optional<Preflight>> preflight_setup(const Facts& facts, const ConfigOverrides& overrides,
                                                 bool kubelet_is_up, MigrationReport& report);
Result<std::optional<Preflight>> preflight_undo(const Facts& facts, const ConfigOverrides& overrides,
                                                bool kubelet_is_up, MigrationReport& report);

}  // namespace coreward
