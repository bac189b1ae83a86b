#pragma once

#include "agent/inspect/facts.h"
#include "agent/migrate/migrate.h"
#include "agent/state/migration_file.h"

namespace coreward {

// Adds the moves, the blockers and the warnings to `report`. Nothing if there is no step to take, or none can be told.
Result<std::optional<Migration>> preflight(const Facts& facts, const ConfigOverrides& overrides,
                                           MigrationReport& report);

}  // namespace coreward
