#include "agent/state/migration_file.h"

#include "cgroupfs/state_json.h"

namespace coreward {
namespace {

constexpr int kMigrationVersion = 2;

Json to_json(const FileChange& change) {
  Json json{{"path", change.path}};
  if (change.earlier) json["earlier"] = *change.earlier;
  if (change.later) json["later"] = *change.later;
  return json;
}

FileChange change_from(const Json& json) {
  FileChange change{.path = json.at("path").get<std::string>()};
  if (json.contains("earlier")) change.earlier = json.at("earlier").get<std::string>();
  if (json.contains("later")) change.later = json.at("later").get<std::string>();
  return change;
}

}  // namespace

std::string format_migration(const Migration& migration) {
  Json containers = Json::array();
  for (const Migration::Container& container : migration.containers) {
    containers.push_back({{"namespace", container.namespace_name},
                          {"pod", container.pod},
                          {"uid", container.uid},
                          {"name", container.name},
                          {"id", container.id},
                          {"cpus", container.cpus.str()},
                          {"own", container.has_own_cpus}});
  }
  return format_state({{"to", name_of(migration.to)},
                       {"undoing", migration.is_undoing},
                       {"toml", to_json(migration.toml)},
                       {"kubelet_file", to_json(migration.kubelet_file)},
                       {"unit_file", to_json(migration.unit_file)},
                       {"restarts_kubelet", migration.restarts_kubelet},
                       {"cpu_state", to_json(migration.cpu_state)},
                       {"kubelet_unit", migration.kubelet_unit},
                       {"kubelet_keys", migration.kubelet_keys},
                       {"kubelet_pid", migration.kubelet.pid},
                       {"kubelet_start_ticks", migration.kubelet.start_ticks},
                       {"was_static", migration.was_static},
                       {"service_ran", migration.service_ran},
                       {"had_enforced", migration.had_enforced},
                       {"containers", std::move(containers)}},
                      kMigrationVersion);
}

Result<Migration> parse_migration(std::string_view text) {
  return parse_state(text, kMigrationVersion, [](const Json& json, int version) -> Result<Migration> {
    Migration migration;
    const std::string to = json.at("to").get<std::string>();
    if (to == name_of(MigrationTarget::kStatic)) migration.to = MigrationTarget::kStatic;
    if (to != name_of(migration.to)) return system_failure(in_quotes(to) + " is no target of a migration");
    json.at("undoing").get_to(migration.is_undoing);
    migration.toml = change_from(json.at("toml"));
    migration.kubelet_file = change_from(json.at("kubelet_file"));
    if (version > 1) migration.unit_file = change_from(json.at("unit_file"));
    migration.restarts_kubelet =
        version > 1 ? json.at("restarts_kubelet").get<bool>() : migration.kubelet_file.is_change();
    migration.cpu_state = change_from(json.at("cpu_state"));
    json.at("kubelet_unit").get_to(migration.kubelet_unit);
    json.at("kubelet_keys").get_to(migration.kubelet_keys);
    json.at("kubelet_pid").get_to(migration.kubelet.pid);
    json.at("kubelet_start_ticks").get_to(migration.kubelet.start_ticks);
    json.at("was_static").get_to(migration.was_static);
    json.at("service_ran").get_to(migration.service_ran);
    json.at("had_enforced").get_to(migration.had_enforced);
    for (const Json& entry : json.at("containers")) {
      Migration::Container& container = migration.containers.emplace_back();
      entry.at("namespace").get_to(container.namespace_name);
      entry.at("pod").get_to(container.pod);
      if (version > 1) entry.at("uid").get_to(container.uid);
      entry.at("name").get_to(container.name);
      entry.at("id").get_to(container.id);
      entry.at("own").get_to(container.has_own_cpus);
      container.cpus = TRY(set_in(entry, "cpus"));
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
