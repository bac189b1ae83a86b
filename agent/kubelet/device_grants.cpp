#include "agent/kubelet/device_grants.h"

#include <nlohmann/json.hpp>

#include "topology/base/text.h"

namespace coreward {

Result<Grants> parse_grants(std::string_view text, std::string_view resource) try {
  using Json = nlohmann::json;
  const Json checkpoint = Json::parse(text);
  Grants grants;
  for (const Json& entry : checkpoint.at("Data").at("PodDeviceEntries")) {
    if (entry.at("ResourceName").get<std::string>() != resource) continue;
    CpuSet& cpus = grants[{entry.at("PodUID").get<std::string>(), entry.at("ContainerName").get<std::string>()}];
    // One list of ids for each NUMA node. Before 1.20 it was a flat list, which works too: iterating over a JSON string
    // yields that string.
    for (const Json& ids : entry.at("DeviceIDs")) {
      for (const Json& id : ids) cpus |= TRY(CpuSet::parse(id.get<std::string>()));
    }
  }
  return grants;
} catch (const nlohmann::json::exception& error) {
  return system_failure(printable(error.what()));
}

Result<void> DeviceGrants::refresh() {
  std::optional<std::string> text = TRY(root_.read_if_present(kDeviceCheckpointFile));
  if (!text || *text == text_) return {};
  Result<Grants> grants = parse_grants(*text, resource_);
  if (!grants)
    return within("cannot tell from " + root_.display(kDeviceCheckpointFile) + " who has isolated CPUs",
                  grants.error());
  grants_ = std::move(*grants);
  text_ = std::move(*text);
  return {};
}

CpuSet DeviceGrants::of(const std::string& pod_uid, const std::string& container) const {
  const auto found = grants_.find({pod_uid, container});
  return found == grants_.end() ? CpuSet() : found->second;
}

}  // namespace coreward
