#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/node/config.h"
#include "agent/state/migration_file.h"
#include "policy/plan/moves.h"

namespace coreward {

struct MigrationOptions {
  Purpose purpose = Purpose::kMigration;
  MigrationTarget to = MigrationTarget::kPlacement;  // a setup finds that out, and its report has it
  bool dry_run = false;
  bool force = false;
  // What a setup chooses the settings by, as `init` does.
  std::optional<bool> for_low_latency{};
  std::optional<TextFile> from{};
  // Is told the steps before the first one is taken.
  std::function<void(const std::vector<std::string>&)> announce{};
};

struct MigrationReport {
  MigrationOptions options;
  std::vector<std::string> steps{};  // none if the node is there already
  std::vector<std::string> announced{};
  Moves moves{};  // as foreseen, or as seen after the last step
  Diagnostics blockers{};
  std::optional<std::string> failure{};  // what went wrong after the first change, and whether that was undone
  Diagnostics warnings{};
};

// The one engine of `setup`, its undo and `migrate`. It checks, and unless something blocks it, takes the node to other
// files as one transaction. It first deals with one that was cut off.
Result<MigrationReport> migrate(const Root& root, const ConfigOverrides& overrides, const MigrationOptions& options);

}  // namespace coreward
