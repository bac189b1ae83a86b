#pragma once

#include "agent/state/migration_file.h"

// What `setup --undo` goes by: each file as it was before the first setup, and as the last one left it.
namespace coreward {

// To kMigrationFile or kSetupFile. It refuses content that the format would not give back.
Result<void> save_migration(const char* path, const Migration& migration);

// Adds a finished setup to the record, and a migration if there is a record. An undo removes it. Doing so twice changes
// nothing.
Result<void> record_for_undo(const Migration& done);

// Those of `Migration::folders` that are empty.
void remove_folders_of(const Migration& migration);

// Null unless a setup has changed the file.
const FileChange* find_change(const Migration& record, const std::string& path);
// From the file as it is now to `content`.
Result<FileChange> change_to(const Root& root, const std::string& path, const std::optional<std::string>& content);

}  // namespace coreward
