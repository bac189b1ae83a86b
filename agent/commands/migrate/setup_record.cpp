#include "agent/commands/migrate/setup_record.h"

#include <algorithm>
#include <functional>

#include <unistd.h>

#include "cgroupfs/files.h"
#include "topology/base/path.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

void add_change(FileChange& kept, const FileChange& done) {
  if (!done.is_change()) return;
  if (kept.path != done.path) kept = done;
  kept.later = done.later;
}

void add_changes(std::vector<FileChange>& kept, const std::vector<FileChange>& done) {
  for (const FileChange& file : done) {
    const auto same = std::ranges::find(kept, file.path, &FileChange::path);
    add_change(same != kept.end() ? *same : kept.emplace_back(), file);
  }
}

}  // namespace

Result<void> save_migration(const char* path, const Migration& migration) {
  const std::string text = format_migration(migration);
  const Migration read_back = TRY(parse_migration(text));
  for (const FileChange* file : migration.files()) {
    const FileChange* same = find_change(read_back, file->path);
    if (same == nullptr || *same != *file)
      return bad_input(printable(file->path) + ": it is not UTF-8; save it as that");
  }
  // It has the kubelet's command line, which may hold credentials.
  return replace_lasting_file(path, text, 0600);
}

Result<void> record_for_undo(const Migration& done) {
  if (done.purpose == Purpose::kUndo) {
    remove_folders_of(done);
    return replace_lasting_file(kSetupFile, std::nullopt);
  }
  const std::optional<Migration> earlier = TRY(load_setup(Root()));
  if (!earlier && done.purpose == Purpose::kMigration) return {};
  Migration record = earlier.value_or(Migration{.purpose = Purpose::kSetup,
                                                .service_ran = done.service_ran,
                                                .had_enforced = done.had_enforced,
                                                .service_was_enabled = done.service_was_enabled});
  for (const auto file : {&Migration::toml, &Migration::kubelet_file, &Migration::unit_file, &Migration::runtime_file,
                          &Migration::boot_file})
    add_change(record.*file, done.*file);
  add_changes(record.own_files, done.own_files);
  add_changes(record.slice_files, done.slice_files);
  for (const auto unit : {&Migration::kubelet_unit, &Migration::runtime_unit}) {
    if (!(done.*unit).empty()) record.*unit = done.*unit;
  }
  for (const std::string& folder : done.folders) {
    if (!is_among(record.folders, folder)) record.folders.push_back(folder);
  }
  return save_migration(kSetupFile, record);
}

void remove_folders_of(const Migration& migration) {
  std::vector<std::string> folders = migration.folders;
  std::ranges::sort(folders, std::greater());
  // One that has got somebody else's file stays.
  for (const std::string& folder : folders) ::rmdir(folder.c_str());
}

const FileChange* find_change(const Migration& record, const std::string& path) {
  const std::vector<const FileChange*> files = record.files();
  const auto found = std::ranges::find(files, path, &FileChange::path);
  return found == files.end() ? nullptr : *found;
}

Result<FileChange> change_to(const Root& root, const std::string& path, const std::optional<std::string>& content) {
  std::optional<std::string> actual = TRY(root.read_if_present(path));
  return FileChange{.path = path, .earlier = std::move(actual), .later = content};
}

}  // namespace coreward
