#include "agent/state/migration_file.h"

#include "cgroupfs/state_json.h"

namespace coreward {

constexpr int kMigrationVersion = 2;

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
                                   kubelet_keys, was_static, service_ran, had_enforced)

std::string format_migration(const Migration& migration) {
  Json json = migration;
  json.update({{"to", name_of(migration.to)},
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
    auto migration = json.get<Migration>();
    const std::string to = json.at("to").get<std::string>();
    if (to == name_of(MigrationTarget::kStatic)) migration.to = MigrationTarget::kStatic;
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

std::string redact_migration(std::string_view text) {
  Result<Migration> migration = parse_migration(text);
  if (!migration) return "";
  for (FileChange* change :
       {&migration->toml, &migration->kubelet_file, &migration->unit_file, &migration->cpu_state}) {
    if (change->earlier) change->earlier = change->is_change() ? "earlier" : "later";
    if (change->later) change->later = "later";
  }
  return format_migration(*migration);
}

}  // namespace coreward
