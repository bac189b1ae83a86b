#include "cgroupfs/record_file.h"

#include "cgroupfs/state_json.h"

namespace coreward {
namespace {

// Version 2 added pods, containers and tunables, and leaves out what is false or empty.
constexpr int kRecordVersion = 2;

Result<RecordedValue> value_from(const Json& json, const AttributeFile& file) {
  RecordedValue value{.had_drop_in = json.value("had_drop_in", false),
                      .kubelet_writes = json.value("kubelet_writes", false),
                      .had_no_tasks = json.value("had_no_tasks", false),
                      .was_widened = json.value("was_widened", false)};
  if (json.contains("cleared"))
    value.cleared = ClearedProperty{json["cleared"].at("value"), json["cleared"].at("had_drop_in")};
  if (!json.at("earlier").is_null()) value.earlier = json.at("earlier").get<std::string>();
  if (value.earlier && !file.parse(*value.earlier))
    return system_failure(in_quotes(*value.earlier) + " is no value of " + file.name);
  for (const Json& list : json.value("followed", Json::array()))
    value.followed.push_back(TRY(CpuSet::parse(list.get<std::string>())));
  return value;
}

// Moves the files that we know out of `json`.
Result<RecordedCgroup> take_cgroup(Json& json, Role role) {
  RecordedCgroup cgroup{.role = role,
                        .unit = json.value("unit", ""),
                        .created = json.value("created", false),
                        .kubelet_needs = json.value("kubelet_needs", false),
                        .workload = printable(json.value("workload", ""))};
  auto& files = json.at("files").get_ref<Json::object_t&>();
  for (const auto& [name, value] : files) {
    if (const AttributeFile* file = file_named(name)) cgroup.values[file->attribute] = TRY(value_from(value, *file));
  }
  std::erase_if(files, [](const auto& entry) { return file_named(entry.first) != nullptr; });
  return cgroup;
}

// Moves the kinds that we know out of `json`.
Result<void> take_tunables(Json& json, Record& record) {
  auto& kinds = json.get_ref<Json::object_t&>();
  for (const auto& [name, entries] : kinds) {
    const std::optional<Tunable> tunable = tunable_named(name);
    if (!tunable) continue;
    for (const auto& [subject, entry] : entries.get_ref<const Json::object_t&>()) {
      if (is_among(split(subject, '/'), "..")) return system_failure(in_quotes(subject) + " leads out of its folder");
      RecordedTunable& recorded = record.tunables[{.tunable = *tunable, .subject = subject}];
      recorded = {.earlier = entry.at("earlier").get<std::string>(),
                  .written = entry.value("written", std::vector<std::string>()),
                  .refusal = printable(entry.value("refusal", ""))};
      if (file_for(*tunable).form != TunableFile::Form::kText) TRY(CpuSet::parse(recorded.earlier));
    }
  }
  std::erase_if(kinds, [](const auto& entry) { return tunable_named(entry.first).has_value(); });
  return {};
}

// The idle service reads the same text three times a minute, and parsing it costs far more than a copy.
Result<Record> parse_unless_known(std::string_view text) {
  thread_local std::optional<std::pair<std::string, Record>> last;
  if (!last || last->first != text) last = {std::string(text), TRY(parse_record(text))};
  return last->second;
}

}  // namespace

std::string format_record(const Record& record, CgroupVersion version) {
  Json json = record.unknown_entries.empty() ? Json{{"cgroups", Json::object()}} : Json::parse(record.unknown_entries);
  for (const auto& [path, cgroup] : record.cgroups) {
    Json& entry = json["cgroups"][path];
    entry["role"] = name_of(cgroup.role);
    entry["unit"] = cgroup.unit;
    if (cgroup.created) entry["created"] = true;
    if (cgroup.kubelet_needs) entry["kubelet_needs"] = true;
    if (!cgroup.workload.empty()) entry["workload"] = cgroup.workload;
    if (!entry["files"].is_object()) entry["files"] = Json::object();
    for (const auto& [attribute, value] : cgroup.values) {
      Json& file = entry["files"][file_for(version, attribute).name];
      file = {{"earlier", value.earlier ? Json(*value.earlier) : Json()}};
      if (value.had_drop_in) file["had_drop_in"] = true;
      if (value.kubelet_writes) file["kubelet_writes"] = true;
      if (value.had_no_tasks) file["had_no_tasks"] = true;
      if (value.was_widened) file["was_widened"] = true;
      if (value.cleared)
        file["cleared"] = {{"value", value.cleared->value}, {"had_drop_in", value.cleared->had_drop_in}};
      for (const CpuSet& set : value.followed) file["followed"].push_back(set.str());
    }
  }
  for (const auto& [id, recorded] : record.tunables) {
    Json& entry = json["tunables"][file_for(id.tunable).name][id.subject] = {{"earlier", recorded.earlier}};
    if (!recorded.written.empty()) entry["written"] = recorded.written;
    if (!recorded.refusal.empty()) entry["refusal"] = recorded.refusal;
  }
  return format_state(std::move(json), kRecordVersion);
}

Result<Record> parse_record(std::string_view text) {
  return parse_state(text, kRecordVersion, [](Json& json, int version) -> Result<Record> {
    Record record;
    record.covers_containers = version >= 2;
    // What is left of the JSON after this is what we do not know.
    auto& cgroups = json.at("cgroups").get_ref<Json::object_t&>();
    for (auto entry = cgroups.begin(); entry != cgroups.end();) {
      auto& [path, cgroup] = *entry;
      if (!is_cgroup_path(path)) return system_failure(in_quotes(path) + " is no cgroup path");
      const std::optional<Role> role = role_named(cgroup.at("role").get<std::string>());
      if (role) record.cgroups[path] = TRY(take_cgroup(cgroup, *role));
      entry = role && cgroup.at("files").empty() ? cgroups.erase(entry) : std::next(entry);
    }
    if (json.contains("tunables")) {
      TRY(take_tunables(json["tunables"], record));
      if (json["tunables"].empty()) json.erase("tunables");
    }
    json.erase("version");
    if (json.size() > 1 || !cgroups.empty()) record.unknown_entries = json.dump();
    return record;
  });
}

Result<Record> load_record(const Root& root) {
  return TRY(load_state(root, kRecordFile, parse_unless_known, kLargestStateFile)).value_or(Record());
}

}  // namespace coreward
