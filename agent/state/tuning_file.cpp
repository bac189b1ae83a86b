#include "agent/state/tuning_file.h"

#include "cgroupfs/state_json.h"
#include "policy/cgroup_name.h"

namespace coreward {
namespace {

// Version 1 said only whether the runtime is CRI-O, and then left every request to it.
constexpr int kTuningVersion = 2;

Json to_json(const TuningRequest& request) {
  return {{"load_balancing", request.load_balancing}, {"c_states", request.c_states}, {"governor", request.governor}};
}

TuningRequest request_from(const Json& json) {
  return {.load_balancing = json.at("load_balancing").get<std::string>(),
          .c_states = json.at("c_states").get<std::string>(),
          .governor = json.at("governor").get<std::string>()};
}

}  // namespace

std::string format_tuning(const Tuning& tuning) {
  Json containers = Json::array();
  for (const TunedContainer& container : tuning.containers) {
    containers.push_back({{"uid", container.uid},
                          {"namespace", container.namespace_name},
                          {"pod", container.pod},
                          {"name", container.name},
                          {"cgroup", container.cgroup},
                          {"request", to_json(container.request)},
                          {"left_to_crio", to_json(container.left_to_crio)}});
  }
  return format_state(
      {{"containers", std::move(containers)}, {"crio_misses_interrupts", tuning.crio_misses_interrupts}},
      kTuningVersion);
}

Result<Tuning> parse_tuning(std::string_view text) {
  return parse_state(text, kTuningVersion, [](const Json& json, int version) -> Result<Tuning> {
    Tuning tuning{.crio_misses_interrupts = version > 1 && json.value("crio_misses_interrupts", false)};
    for (const Json& entry : json.at("containers")) {
      TunedContainer& container = tuning.containers.emplace_back();
      entry.at("uid").get_to(container.uid);
      entry.at("namespace").get_to(container.namespace_name);
      entry.at("pod").get_to(container.pod);
      entry.at("name").get_to(container.name);
      entry.at("cgroup").get_to(container.cgroup);
      if (version == 1) {
        (json.at("crio").get<bool>() ? container.left_to_crio : container.request) = request_from(entry);
      } else {
        container.request = request_from(entry.at("request"));
        container.left_to_crio = request_from(entry.at("left_to_crio"));
      }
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
