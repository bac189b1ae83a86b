#include "cgroupfs/undo_file.h"

#include "cgroupfs/state_json.h"

namespace coreward {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClearedProperty, value, had_drop_in)

namespace {

// Version 2 added pods, containers and quiet CPUs, and leaves out what is false or empty.
constexpr int kRecordVersion = 2;

constexpr std::array<std::pair<const char*, bool UndoEntry::*>, 4> kEntryFlags{
    {{"had_drop_in", &UndoEntry::had_drop_in},
     {"kubelet_writes", &UndoEntry::kubelet_writes},
     {"had_no_tasks", &UndoEntry::had_no_tasks},
     {"was_widened", &UndoEntry::was_widened}}};

const char* key_of_written(const KindRow& row) { return row.via == Via::kCgroupFile ? "followed" : "written"; }

Result<UndoEntry> entry_from(const Json& json, const KindRow& row) {
  UndoEntry entry{.refusal = printable(json.value("refusal", ""))};
  for (const auto& [key, flag] : kEntryFlags) entry.*flag = json.value(key, false);
  if (json.contains("cleared")) entry.cleared = json["cleared"].get<ClearedProperty>();
  for (const Json& text : json.value(key_of_written(row), Json::array()))
    entry.written.push_back(row.parse_or_text(text.get<std::string>()));
  if (json.at("earlier").is_null() && row.via == Via::kCgroupFile) return entry;
  const auto earlier = json.at("earlier").get<std::string>();
  if ((row.via == Via::kCgroupFile || row.holds_cpus()) && !row.parse(earlier))
    return system_failure(in_quotes(earlier) + " is no value of " + row.file);
  entry.earlier = row.parse_or_text(earlier);
  return entry;
}

Json json_of(const UndoEntry& entry, const KindRow& row) {
  Json json{{"earlier", entry.earlier ? Json(row.format(*entry.earlier)) : row.name != nullptr ? Json("") : Json()}};
  for (const auto& [key, flag] : kEntryFlags) {
    if (entry.*flag) json[key] = true;
  }
  if (entry.cleared) json["cleared"] = *entry.cleared;
  for (const Value& value : entry.written) json[key_of_written(row)].push_back(row.format(value));
  if (!entry.refusal.empty()) json["refusal"] = entry.refusal;
  return json;
}

// Moves the files that we know out of `json`.
Result<void> take_cgroup(Json& json, const std::string& path, Role role, UndoLog& log) {
  log.cgroups[path] = {.role = role,
                       .name = {path, json.value("unit", "")},
                       .kubelet_needs = json.value("kubelet_needs", false),
                       .workload = printable(json.value("workload", "")),
                       .is_ours = json.value("created", false)};
  auto& files = json.at("files").get_ref<Json::object_t&>();
  for (auto file = files.begin(); file != files.end();) {
    const KindRow* const row = row_named(file->first);
    const bool is_known = row != nullptr && row->via == Via::kCgroupFile;
    if (is_known) log.entries[{row->kind, path}] = TRY(entry_from(file->second, *row));
    file = is_known ? files.erase(file) : std::next(file);
  }
  return {};
}

// Moves the kinds that we know out of `json`.
Result<void> take_quiet_kinds(Json& json, UndoLog& log) {
  for (const KindRow& row : all_rows()) {
    if (row.name == nullptr || !json.contains(row.name)) continue;
    for (const auto& [subject, entry] : json[row.name].get_ref<const Json::object_t&>()) {
      if (is_among(split(subject, '/'), "..")) return system_failure(in_quotes(subject) + " leads out of its folder");
      log.entries[{row.kind, subject}] = TRY(entry_from(entry, row));
    }
    json.erase(row.name);
  }
  return {};
}

}  // namespace

std::string format_undo_log(const UndoLog& log, CgroupVersion version) {
  Json json = log.unknown_entries.empty() ? Json{{"cgroups", Json::object()}} : Json::parse(log.unknown_entries);
  for (const auto& [path, cgroup] : log.cgroups) {
    Json& entry = json["cgroups"][path];
    entry["role"] = name_of(cgroup.role);
    entry["unit"] = cgroup.name.unit;
    if (cgroup.is_ours) entry["created"] = true;
    if (cgroup.kubelet_needs) entry["kubelet_needs"] = true;
    if (!cgroup.workload.empty()) entry["workload"] = cgroup.workload;
    if (!entry["files"].is_object()) entry["files"] = Json::object();
  }
  for (const auto& [resource, entry] : log.entries) {
    const KindRow& row = row_of(resource.kind, version);
    (row.name != nullptr ? json["tunables"][row.name][resource.subject]
                         : json["cgroups"][resource.subject]["files"][row.file]) = json_of(entry, row);
  }
  return format_state(std::move(json), kRecordVersion);
}

Result<UndoLog> parse_undo_log(std::string_view text) {
  return parse_state(text, kRecordVersion, [](Json& json, int version) -> Result<UndoLog> {
    UndoLog log;
    log.covers_containers = version >= 2;
    // What is left of the JSON after this is what we do not know.
    auto& cgroups = json.at("cgroups").get_ref<Json::object_t&>();
    for (auto entry = cgroups.begin(); entry != cgroups.end();) {
      const std::string path = cgroup_path_in(entry->first);
      Json& cgroup = entry->second;
      const std::optional<Role> role = role_named(cgroup.at("role").get<std::string>());
      if (role) TRY(take_cgroup(cgroup, path, *role, log));
      entry = role && cgroup.at("files").empty() ? cgroups.erase(entry) : std::next(entry);
    }
    if (json.contains("tunables")) {
      TRY(take_quiet_kinds(json["tunables"], log));
      if (json["tunables"].empty()) json.erase("tunables");
    }
    json.erase("version");
    if (json.size() > 1 || !cgroups.empty()) log.unknown_entries = json.dump();
    return log;
  });
}

Result<UndoLog> load_undo_log(const Root& root) {
  return TRY(load_state(root, kRecordFile, parse_undo_log, kLargestStateFile)).value_or(UndoLog());
}

Result<void> UndoFile::save() {
  if (log == saved_ && !log.differs_from_file) return {};
  Result<void> saved = log.may_be_saved.and_then([this] {
    return log.empty() ? kernel_.remove_path(kRecordFile)
                       : kernel_.replace_file(kRecordFile, format_undo_log(log, kernel_.hierarchy().version()));
  });
  if (status_) status_ = saved;
  if (!saved) return saved;
  log.differs_from_file = false;
  saved_ = log;
  return {};
}

}  // namespace coreward
