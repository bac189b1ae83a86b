#include "cgroupfs/record.h"

#include <nlohmann/json.hpp>

#include "cgroupfs/limit_table.h"
#include "cgroupfs/state_file.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Json = nlohmann::json;

constexpr int kFormatVersion = 1;

Result<RecordedLimit> limit_from(const Json& json, const AttributeFile& file) {
  RecordedLimit limit;
  if (!json.at("earlier").is_null()) limit.earlier = json.at("earlier").get<std::string>();
  if (limit.earlier && !file.parse(*limit.earlier))
    return system_failure(in_quotes(*limit.earlier) + " is no value of " + file.name);
  limit.had_drop_in = json.at("had_drop_in").get<bool>();
  limit.kubelet_writes = json.at("kubelet_writes").get<bool>();
  for (const Json& list : json.at("followed")) limit.followed.push_back(TRY(CpuSet::parse(list.get<std::string>())));
  return limit;
}

Result<RecordedCgroup> cgroup_from(const Json& json) {
  RecordedCgroup cgroup;
  for (const Role role : {Role::kPods, Role::kKubeReserved, Role::kSystemReserved}) {
    if (json.at("role").get<std::string>() == name_of(role)) cgroup.role = role;
  }
  cgroup.unit = json.at("unit").get<std::string>();
  cgroup.created = json.at("created").get<bool>();
  cgroup.kubelet_needs = json.at("kubelet_needs").get<bool>();
  for (const auto& item : json.at("files").items()) {
    const AttributeFile* file = file_named(item.key());
    if (file == nullptr) return system_failure(in_quotes(item.key()) + " is no file that we set");
    cgroup.limits[file->limit] = TRY(limit_from(item.value(), *file));
  }
  return cgroup;
}

}  // namespace

std::string format_record(const Record& record, CgroupVersion version) {
  Json cgroups = Json::object();
  for (const auto& [path, cgroup] : record) {
    Json files = Json::object();
    for (const auto& [which, limit] : cgroup.limits) {
      Json followed = Json::array();
      for (const CpuSet& set : limit.followed) followed.push_back(set.str());
      files[file_for(version, which).name] = {{"earlier", limit.earlier ? Json(*limit.earlier) : Json()},
                                              {"had_drop_in", limit.had_drop_in},
                                              {"kubelet_writes", limit.kubelet_writes},
                                              {"followed", followed}};
    }
    cgroups[path] = {{"role", name_of(cgroup.role)},
                     {"unit", cgroup.unit},
                     {"created", cgroup.created},
                     {"kubelet_needs", cgroup.kubelet_needs},
                     {"files", files}};
  }
  return Json{{"version", kFormatVersion}, {"cgroups", cgroups}}.dump(1, ' ', false, Json::error_handler_t::replace) +
         '\n';
}

Result<Record> parse_record(std::string_view text) try {
  const Json json = Json::parse(text);
  if (json.at("version").get<int>() != kFormatVersion) return system_failure("it was written by a later coreward");
  Record record;
  for (const auto& item : json.at("cgroups").items()) {
    if (!is_cgroup_path(item.key())) return system_failure(in_quotes(item.key()) + " is no cgroup path");
    record[item.key()] = TRY(cgroup_from(item.value()));
  }
  return record;
} catch (const Json::exception& error) {
  return system_failure(printable(error.what()));
}

Result<Record> load_record(const Root& root) {
  return TRY(load_state(root, kRecordFile, parse_record)).value_or(Record());
}

}  // namespace coreward
