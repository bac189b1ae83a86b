#include "agent/state/migration_file.h"

#include "cgroupfs/state_json.h"

namespace coreward {

constexpr int kMigrationVersion = 3;

static void to_json(Json& json, const FileChange& change) {
  json = {{"path", change.path}};
  if (change.earlier) json["earlier"] = *change.earlier;
  if (change.later) json["later"] = *change.later;
}

static void from_json(const Json& json, FileChange& change) {
  json.at("path").get_to(change.path);
  if (json.contains("earlier")) change.earlier = json.at("earlier").get<std::string>();
  if (json.contains("later")) change.later = json.at("later").get<std::string>();
}

// The other members have keys of other names.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Migration::Container, pod, uid, name, id, cpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Migration, toml, kubelet_file, unit_file, restarts_kubelet, cpu_state, kubelet_unit,
                                   kubelet_keys, was_static, service_ran, had_enforced, own_files, slice_files,
                                   runtime_file, runtime_unit, boot_file, folders, discards_checkpoint,
                                   way_back_ends_placement, service_was_enabled)

std::vector<const FileChange*> Migration::kubelet_files() const {
  std::vector<const FileChange*> found{&kubelet_file, &unit_file};
  for (const FileChange& file : slice_files) found.push_back(&file);
  std::erase_if(found, [](const FileChange* file) { return !file->is_change(); });
  return found;
}

std::vector<const FileChange*> Migration::files() const {
  std::vector<const FileChange*> found = kubelet_files();
  for (const FileChange& file : own_files) found.push_back(&file);
  found.insert(found.end(), {&toml, &runtime_file, &boot_file});
  std::erase_if(found, [](const FileChange* file) { return !file->is_change(); });
  return found;
}

std::string Migration::title() const {
  if (purpose == Purpose::kMigration) return "a migration to " + std::string(name_of(to));
  return purpose == Purpose::kSetup ? "a setup" : "the undoing of a setup";
}

std::string Migration::command() const {
  if (purpose == Purpose::kMigration) return "coreward migrate --to " + std::string(name_of(to));
  return purpose == Purpose::kSetup ? "coreward setup" : "coreward setup --undo";
}

std::string format_migration(const Migration& migration) {
  Json json = migration;
  json.update({{"purpose", name_of(migration.purpose)},
               {"to", name_of(migration.to)},
               {"undoing", migration.is_undoing},
               {"kubelet_pid", migration.kubelet.pid},
               {"kubelet_start_ticks", migration.kubelet.start_ticks},
               {"containers", Json::array()}});
  for (const Migration::Container& container : migration.containers)
    json["containers"].emplace_back(container).update(
        {{"namespace", container.namespace_name}, {"own", container.has_own_cpus}});
  return format_state(std::move(json), kMigrationVersion);
}

Result<Migration> parse_migration(std::string_view text) {
  return parse_state(text, kMigrationVersion, [](Json& json, int version) -> Result<Migration> {
    if (version == 1) {
      json["unit_file"] = FileChange();
      json["restarts_kubelet"] = json.at("kubelet_file").get<FileChange>().is_change();
      for (Json& entry : json.at("containers")) entry["uid"] = "";
    }
    if (version <= 2) {
      // The keys that came with `setup` get their defaults.
      Json whole = Migration();
      whole["purpose"] = name_of(Purpose::kMigration);
      for (const char* key : {"purpose", "own_files", "slice_files", "runtime_file", "runtime_unit", "boot_file",
                              "folders", "discards_checkpoint", "way_back_ends_placement", "service_was_enabled"})
        json[key] = whole.at(key);
    }
    auto migration = json.get<Migration>();
    const std::string purpose = json.at("purpose").get<std::string>();
    for (const Purpose one : {Purpose::kSetup, Purpose::kUndo}) {
      if (purpose == name_of(one)) migration.purpose = one;
    }
    if (purpose != name_of(migration.purpose)) return system_failure(in_quotes(purpose) + " is no known purpose");
    const std::string to = json.at("to").get<std::string>();
    for (const MigrationTarget one : {MigrationTarget::kStatic, MigrationTarget::kNobody}) {
      if (to == name_of(one)) migration.to = one;
    }
    if (to != name_of(migration.to)) return system_failure(in_quotes(to) + " is no target of a migration");
    json.at("undoing").get_to(migration.is_undoing);
    json.at("kubelet_pid").get_to(migration.kubelet.pid);
    json.at("kubelet_start_ticks").get_to(migration.kubelet.start_ticks);
    for (const Json& entry : json.at("containers")) {
      Migration::Container& container = migration.containers.emplace_back(entry.get<Migration::Container>());
      entry.at("namespace").get_to(container.namespace_name);
      entry.at("own").get_to(container.has_own_cpus);
    }
    return migration;
  });
}

Result<std::optional<Migration>> load_migration(const Root& root) {
  return load_state(root, kMigrationFile, parse_migration, kLargestStateFile);
}

Result<std::optional<Migration>> load_setup(const Root& root) {
  return load_state(root, kSetupFile, parse_migration, kLargestStateFile);
}

std::string redact_migration(std::string_view text) {
  Result<Migration> migration = parse_migration(text);
  if (!migration) return "";
  std::vector<FileChange*> changes{&migration->toml,      &migration->kubelet_file, &migration->unit_file,
                                   &migration->cpu_state, &migration->runtime_file, &migration->boot_file};
  for (std::vector<FileChange>* list : {&migration->own_files, &migration->slice_files}) {
    for (FileChange& change : *list) changes.push_back(&change);
  }
  for (FileChange* change : changes) {
    if (change->earlier) change->earlier = change->is_change() ? "earlier" : "later";
    if (change->later) change->later = "later";
  }
  return format_migration(*migration);
}

}  // namespace coreward
