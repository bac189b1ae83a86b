#include "agent/inputs/node/saved_config.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "agent/inputs/kubelet/kubelet_fields.h"
#include "agent/inputs/kubelet/kubelet_json.h"
#include "agent/inputs/kubelet/setting_names.h"

namespace coreward {
namespace {

using Json = nlohmann::json;

constexpr int kFormatVersion = 1;
constexpr Spellings<Swap, 3> kSwapNames{
    {{"file", Swap::kFile}, {"partition", Swap::kPartition}, {"zram", Swap::kZram}}};

// The origin of each setting, by the kubelet's name for it. These names are part of the stored format.
std::map<std::string, std::string*> origins_in(KubeletSettings& kubelet) {
  std::map<std::string, std::string*> origins{{"cgroupsPerQOS", &kubelet.cgroups_per_qos.origin},
                                              {"cgroupRoot", &kubelet.cgroup_root.origin},
                                              {"pods", &kubelet.enforce_pods.origin},
                                              {"evictionHard", &kubelet.memory_eviction.origin},
                                              {"cpuManagerPolicy", &kubelet.static_policy.origin},
                                              {"cpuManagerPolicyOptions", &kubelet.cpu_options.origin},
                                              {"topologyManagerPolicy", &kubelet.topology_policy.origin},
                                              {"topologyManagerScope", &kubelet.topology_scope.origin},
                                              {"memoryManagerPolicy", &kubelet.static_memory_policy.origin},
                                              {"reservedMemory", &kubelet.reserved_memory.origin}};
  const auto add = [&](std::string_view name, auto& setting) {
    if (setting) origins.emplace(name, &setting->origin);
  };
  add("cgroupDriver", kubelet.driver);
  add("failCgroupV1", kubelet.fail_cgroup_v1);
  add("reservedSystemCPUs", kubelet.reserved_cpus);
  for (const ReservationNames& names : kReservationNames) {
    KubeletReservation& reservation = kubelet.*names.member;
    origins.emplace(names.enforced, &reservation.enforcement.origin);
    add(names.cgroup, reservation.cgroup);
    for (const auto& amount : kKubeletAmountNames)
      add(fmt::format("{}.{}", names.amounts, amount.name), reservation.amounts.*amount.value);
  }
  return origins;
}

// A snapshot is untrusted input, and the rest of the program assumes that origins and warnings are printable.
std::string text_in(const Json& json) { return printable(json.get<std::string>()); }

Json start_to_json(const KubeletStart& start, const KubeletHost& host) {
  Json json{{"fields", Json::object()},           {"flags", Json::array()},
            {"malformed", start.malformed},       {"file", start.file},
            {"is_openshift", start.is_openshift}, {"lacks_drop_in_variable", start.lacks_drop_in_variable},
            {"has_started", host.has_started},    {"sysctls", host.sysctls}};
  for (const auto& [name, field] : start.fields) {
    Json& saved = json["fields"][name] = {
        {"origin", field.origin}, {"text", field.text}, {"items", field.items}, {"entries", Json::object()}};
    for (const auto& [key, entry] : field.entries)
      saved["entries"][key] = {{"value", entry.value}, {"origin", entry.origin}};
  }
  for (const auto& [name, origin] : start.flags) json["flags"].push_back({{"name", name}, {"origin", origin}});
  if (host.version) json["version"] = {{"minor", host.version->minor}, {"is_patched", host.version->is_patched}};
  if (!host.swaps) return json;
  json["swaps"] = Json::array();
  for (const Swap swap : *host.swaps) json["swaps"].push_back(spelling_of(kSwapNames, swap));
  return json;
}

KubeletStart start_from(const Json& json) {
  KubeletStart start{.file = text_in(json.at("file")),
                     .is_openshift = json.at("is_openshift").get<bool>(),
                     .lacks_drop_in_variable = json.at("lacks_drop_in_variable").get<bool>()};
  for (const auto& [name, saved] : json.at("fields").items()) {
    KubeletField& field = start.fields[name];
    field.origin = text_in(saved.at("origin"));
    saved.at("text").get_to(field.text);
    saved.at("items").get_to(field.items);
    for (const auto& [key, entry] : saved.at("entries").items())
      field.entries[key] = {entry.at("value").get<std::string>(), text_in(entry.at("origin"))};
  }
  for (const Json& flag : json.at("flags"))
    start.flags.push_back({text_in(flag.at("name")), text_in(flag.at("origin"))});
  for (const Json& message : json.at("malformed")) start.malformed.push_back(text_in(message));
  return start;
}

Result<KubeletHost> host_from(const Json& json) {
  KubeletHost host{.has_started = json.at("has_started").get<bool>()};
  if (json.contains("version"))
    host.version = {json.at("version").at("minor").get<int>(), json.at("version").at("is_patched").get<bool>()};
  for (const auto& [name, value] : json.at("sysctls").items()) host.sysctls[name] = text_in(value);
  if (!json.contains("swaps")) return host;
  std::vector<Swap>& swaps = host.swaps.emplace();
  for (const Json& swap : json.at("swaps")) swaps.push_back(TRY(value_spelled(kSwapNames, text_in(swap))));
  return host;
}

Result<Config> config_from(const Json& json) {
  Config config;
  config.is_saved = true;
  for (const Json& warning : json.at("warnings")) {
    const bool has_id = json.contains("warning_ids");
    config.warnings.push_back(
        {has_id ? text_in(json.at("warning_ids").at(config.warnings.size())) : "configuration", text_in(warning)});
  }
  if (json.contains("unknown_kubelet")) config.settings.unknown_kubelet = text_in(json.at("unknown_kubelet"));
  if (json.contains("missing_kubelet_file")) config.missing_kubelet_file = text_in(json.at("missing_kubelet_file"));
  if (json.contains("runtime")) {
    const Json& runtime = json.at("runtime");
    const CgroupDriver driver = TRY(value_spelled(kDriverNames, text_in(runtime.at("driver"))));
    config.runtime_driver = {driver, text_in(runtime.at("origin"))};
  }
  if (!json.contains("kubelet")) return config;
  const Json& kubelet = json.at("kubelet");
  config.settings.kubelet = TRY(from_kubelet_json(kubelet.at("settings").get<std::string>(), "kubelet.settings"));
  for (const auto& [name, origin] : origins_in(*config.settings.kubelet)) {
    if (kubelet.at("origins").contains(name)) *origin = text_in(kubelet.at("origins").at(name));
  }
  config.kubelet_folder = kubelet.value("folder", config.kubelet_folder);
  kubelet.at("files").get_to(config.kubelet_files);
  if (kubelet.contains("max_pods")) config.max_pods = kubelet.at("max_pods").get<std::uint16_t>();
  if (kubelet.contains("pods_per_core")) config.pods_per_core = kubelet.at("pods_per_core").get<std::uint16_t>();
  if (kubelet.contains("editable_file")) config.editable_kubelet_file = text_in(kubelet.at("editable_file"));
  for (const Json& flag : kubelet.value("flags", Json::array())) {
    const std::string name = text_in(flag.at("name"));
    if (name.empty() || rule_with(&FieldRule::flag, name) == nullptr) continue;
    config.kubelet_flags.push_back(
        {.name = name, .value = flag.at("value").get<std::string>(), .origin = text_in(flag.at("origin"))});
  }
  if (kubelet.contains("start")) {
    config.kubelet_start = start_from(kubelet.at("start"));
    config.kubelet_host = TRY(host_from(kubelet.at("start")));
  }
  if (kubelet.contains("changed_since_start")) config.saved_change = text_in(kubelet.at("changed_since_start"));
  return config;
}

Result<Result<Config>> parse_saved_config(const std::string& text) try {
  const Json json = Json::parse(text);
  if (json.at("version").get<int>() != kFormatVersion)
    return bad_input("it was written by a later coreward; use that one");
  if (json.contains("fault")) {
    const Json& fault = json.at("fault");
    const Error error{
        .fault = Fault::kInput, .message = text_in(fault.at("message")), .error_number = fault.at("errno").get<int>()};
    return Result<Result<Config>>(tl::in_place, Failure(error));
  }
  Config config = TRY(config_from(json));
  return Result<Result<Config>>(tl::in_place, std::move(config));
} catch (const Json::exception& error) {
  return bad_input(printable(error.what()) + "; make the snapshot again");
}

}  // namespace

std::string format_saved_config(const Result<Config>& config) {
  Json json{{"version", kFormatVersion}};
  if (!config) {
    json["fault"] = {{"message", config.error().message}, {"errno", config.error().error_number}};
  } else {
    json["warnings"] = json["warning_ids"] = Json::array();
    for (const Diagnostic& warning : config->warnings) {
      json["warnings"].push_back(warning.message);
      json["warning_ids"].push_back(warning.id);
    }
    if (config->missing_kubelet_file) json["missing_kubelet_file"] = *config->missing_kubelet_file;
    if (config->settings.unknown_kubelet) json["unknown_kubelet"] = *config->settings.unknown_kubelet;
    if (const MaybeSetting<CgroupDriver>& driver = config->runtime_driver)
      json["runtime"] = {{"driver", spelling_of(kDriverNames, driver->value)}, {"origin", driver->origin}};
  }
  if (std::optional<KubeletSettings> settings = config ? config->settings.kubelet : std::nullopt) {
    Json& kubelet = json["kubelet"] = {
        {"settings", to_kubelet_json(*settings)}, {"files", config->kubelet_files}, {"folder", config->kubelet_folder}};
    for (const auto& [name, origin] : origins_in(*settings)) kubelet["origins"][name] = *origin;
    for (const KubeletFlag& flag : config->kubelet_flags)
      kubelet["flags"].push_back({{"name", flag.name}, {"value", flag.value}, {"origin", flag.origin}});
    if (config->max_pods) kubelet["max_pods"] = *config->max_pods;
    if (config->pods_per_core) kubelet["pods_per_core"] = *config->pods_per_core;
    if (config->editable_kubelet_file) kubelet["editable_file"] = *config->editable_kubelet_file;
    if (config->kubelet_start && config->kubelet_host)
      kubelet["start"] = start_to_json(*config->kubelet_start, *config->kubelet_host);
    if (config->saved_change) kubelet["changed_since_start"] = *config->saved_change;
  }
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

Result<std::optional<Result<Config>>> load_saved_config(const Root& root) {
  using Saved = std::optional<Result<Config>>;
  const std::optional<std::string> text = root.is_live() ? std::nullopt : TRY(root.read_if_present(kSnapshotFile));
  if (!text) return Saved();
  Result<Result<Config>> saved = parse_saved_config(*text);
  if (!saved) return within(root.display(kSnapshotFile), saved.error());
  return Saved(std::in_place, std::move(*saved));
}

}  // namespace coreward
