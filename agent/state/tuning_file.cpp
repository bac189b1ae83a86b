#include "agent/state/tuning_file.h"

#include "cgroupfs/state_json.h"
#include "policy/cgroup_name.h"

namespace coreward {
namespace {

constexpr int kTuningVersion = 1;

}  // namespace

std::string format_tuning(const Tuning& tuning) {
  Json containers = Json::array();
  for (const TunedContainer& container : tuning.containers) {
    containers.push_back({{"uid", container.uid},
                          {"namespace", container.namespace_name},
                          {"pod", container.pod},
                          {"name", container.name},
                          {"cgroup", container.cgroup},
                          {"load_balancing", container.request.load_balancing},
                          {"c_states", container.request.c_states},
                          {"governor", container.request.governor}});
  }
  return format_state({{"crio", tuning.runtime_is_crio}, {"containers", std::move(containers)}}, kTuningVersion);
}

Result<Tuning> parse_tuning(std::string_view text) {
  return parse_state(text, kTuningVersion, [](const Json& json, int /*version*/) -> Result<Tuning> {
    Tuning tuning{.runtime_is_crio = json.at("crio").get<bool>()};
    for (const Json& entry : json.at("containers")) {
      TunedContainer& container = tuning.containers.emplace_back();
      entry.at("uid").get_to(container.uid);
      entry.at("namespace").get_to(container.namespace_name);
      entry.at("pod").get_to(container.pod);
      entry.at("name").get_to(container.name);
      entry.at("cgroup").get_to(container.cgroup);
      entry.at("load_balancing").get_to(container.request.load_balancing);
      entry.at("c_states").get_to(container.request.c_states);
      entry.at("governor").get_to(container.request.governor);
      if (!container.cgroup.empty() && !is_cgroup_path(container.cgroup))
        return system_failure(in_quotes(container.cgroup) + " is no cgroup path");
    }
    return tuning;
  });
}

Result<Tuning> load_tuning(const Root& root) {
  return TRY(load_state(root, kTuningFile, parse_tuning)).value_or(Tuning());
}

}  // namespace coreward
