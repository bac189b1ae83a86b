#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/node/config.h"
#include "policy/migration/carry_over.h"
#include "policy/plan/moves.h"

namespace coreward {

struct MigrationOptions {
  MigrationTarget to = MigrationTarget::kPlacement;
  bool dry_run = false;
  bool force = false;
};

struct MigrationReport {
  MigrationOptions options;
  std::vector<std::string> steps{};  // none if the node is there already
  Moves moves{};                     // as foreseen, or as seen after the last step
  Diagnostics blockers{};
  std::optional<std::string> failure{};  // what went wrong after the first change, and whether that was undone
  Diagnostics warnings{};
};

// Checks, and unless something blocks it, changes who pins containers. It first deals with a migration that was cut
// off.
Result<MigrationReport> migrate(const Root& root, const ConfigOverrides& overrides, const MigrationOptions& options);

}  // namespace coreward
