#include "agent/state/tuning_file.h"

#include "cgroupfs/state_json.h"
#include "policy/cgroup_name.h"

namespace coreward {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TuningRequest, load_balancing, c_states, governor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TunedContainer, uid, pod, name, cgroup, request, left_to_crio)

// Version 1 said only whether the runtime is CRI-O, and then left every request to it.
constexpr int kTuningVersion = 2;

std::string format_tuning(const Tuning& tuning) {
  Json containers = Json::array();
  for (const TunedContainer& container : tuning.containers)
    containers.emplace_back(container)["namespace"] = container.namespace_name;
  return format_state(
      {{"containers", std::move(containers)}, {"crio_misses_interrupts", tuning.crio_misses_interrupts}},
      kTuningVersion);
}

Result<Tuning> parse_tuning(std::string_view text) {
  return parse_state(text, kTuningVersion, [](Json& json, int version) -> Result<Tuning> {
    Tuning tuning{.crio_misses_interrupts = json.value("crio_misses_interrupts", false)};
    for (Json& entry : json.at("containers")) {
      if (version == 1) {
        entry["request"] = entry["left_to_crio"] = TuningRequest();
        entry[json.at("crio").get<bool>() ? "left_to_crio" : "request"] = entry.get<TuningRequest>();
      }
      TunedContainer& container = tuning.containers.emplace_back(entry.get<TunedContainer>());
      entry.at("namespace").get_to(container.namespace_name);
      if (!container.cgroup.empty()) cgroup_path_in(container.cgroup);
    }
    return tuning;
  });
}

Result<Tuning> load_tuning(const Root& root) {
  return TRY(load_state(root, kTuningFile, parse_tuning)).value_or(Tuning());
}

}  // namespace coreward
