#pragma once

#include "agent/commands/migrate/migrate.h"
#include "agent/diagnose/facts/facts.h"
#include "agent/state/migration_file.h"

namespace coreward {

struct Preflight {
  Migration migration;
  // The node is where it should be, so that only the kubelet's files may change, and nothing has to be undone.
  bool is_there = false;
};

// Adds the moves, the blockers and the warnings to `report`. Nothing if no step can be told.
Result<std::optional<Preflight>> preflight(const Facts& facts, const ConfigOverrides& overrides, bool kubelet_is_up,
                                           MigrationReport& report);

}  // namespace coreward
