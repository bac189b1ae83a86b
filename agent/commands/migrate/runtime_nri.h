#pragma once

#include "agent/commands/migrate/migrate.h"
#include "agent/diagnose/facts/facts.h"

// Turns NRI on in a runtime that has it off, with a file of ours. The runtime's own file is never edited.
namespace coreward {

// Fills in that file and the runtime's unit, if it is needed and the runtime would read it.
Result<void> add_runtime_file(const Facts& facts, Migration& migration, MigrationReport& report);

// Gives the runtime that content of the file, and restarts it. Its containers run on.
Result<void> switch_runtime(const Migration& migration, Side side);

// "containerd.service" or "crio.service", whichever runs the node's pods. Empty if the runtime is part of another unit.
std::string find_runtime_unit(const Facts& facts);

}  // namespace coreward
