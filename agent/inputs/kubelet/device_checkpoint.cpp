#include "agent/inputs/kubelet/device_checkpoint.h"

#include <nlohmann/json.hpp>

#include "agent/inputs/formats/spelling.h"
#include "topology/base/json_limits.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

Result<DeviceCheckpoint> parse_named(const Root& root, std::string_view text) {
  return blame("cannot tell from " + root.display(kDeviceCheckpointFile) + " who has which device",
               parse_device_checkpoint(text));
}

}  // namespace

std::vector<DeviceGrant> DeviceCheckpoint::grants_of(const std::string& uid,
                                                     const std::optional<std::string>& container) const {
  const auto pod = pods.find(uid);
  std::vector<DeviceGrant> grants = pod == pods.end() ? std::vector<DeviceGrant>() : pod->second;
  std::erase_if(grants, [&](const DeviceGrant& grant) { return container && grant.container != *container; });
  return grants;
}

Result<DeviceCheckpoint> parse_device_checkpoint(std::string_view text) try {
  using Json = nlohmann::json;
  TRY(check_json_limits(text));
  const Json data = Json::parse(text).at("Data");
  DeviceCheckpoint checkpoint;
  for (const Json& entry : data.at("PodDeviceEntries")) {
    DeviceGrant grant;
    entry.at("ContainerName").get_to(grant.container);
    entry.at("ResourceName").get_to(grant.resource);
    // One list of ids for each NUMA node, and "-1" for none. Before 1.20 it was a flat list, which works too: iterating
    // over a JSON string yields that string.
    const Json& lists = entry.at("DeviceIDs");
    for (const auto& [key, ids] : lists.items()) {
      const std::optional<unsigned> node = lists.is_object() ? parse_integer<unsigned>(key) : std::nullopt;
      if (node && *node < kMaxCpus && !ids.empty()) grant.nodes.insert(static_cast<int>(*node));
      for (const Json& id : ids) grant.ids.push_back(id.get<std::string>());
    }
    checkpoint.pods[entry.at("PodUID").get<std::string>()].push_back(std::move(grant));
  }
  const Json registered = data.value("RegisteredDevices", Json());
  for (const auto& [resource, ids] : registered.items())
    checkpoint.registered[resource] = static_cast<std::int64_t>(ids.size());
  return checkpoint;
} catch (const nlohmann::json::exception& error) {
  return system_failure(printable(error.what()));
}

Result<DeviceCheckpoint> read_device_checkpoint(const Root& root) {
  const std::optional<std::string> text = TRY(root.read_if_present(kDeviceCheckpointFile));
  return text ? parse_named(root, *text) : DeviceCheckpoint();
}

std::string redact_device_checkpoint(std::string_view text) try {
  using Json = nlohmann::json;
  if (!check_json_limits(text)) return "";
  const Json data = Json::parse(text).at("Data");
  Json redacted{{"PodDeviceEntries", Json::array()}, {"RegisteredDevices", data.value("RegisteredDevices", Json())}};
  for (const Json& entry : data.at("PodDeviceEntries")) {
    Json& kept = redacted["PodDeviceEntries"].emplace_back();
    for (const char* key : {"PodUID", "ContainerName", "ResourceName", "DeviceIDs"}) kept[key] = entry.at(key);
  }
  return Json{{"Data", redacted}}.dump();
} catch (const nlohmann::json::exception&) {
  return "";
}

Result<void> CachedDeviceCheckpoint::refresh() {
  std::optional<std::string> text = TRY(root_.read_if_present(kDeviceCheckpointFile));
  if (!text || (*text == text_ && !text_.empty())) return {};
  checkpoint_ = TRY(parse_named(root_, *text));
  text_ = std::move(*text);
  return {};
}

}  // namespace coreward
