#include "agent/state/baseline_file.h"

#include <cerrno>
#include <utility>

#include "agent/inputs/kubelet/kubelet_json.h"
#include "cgroupfs/state_json.h"

namespace coreward {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Baseline, cpus, counted, counted_is_spread, kubelet_picked)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KubeletRun, pid, start_ticks)

namespace {

constexpr int kBaselineVersion = 1;

std::optional<std::uint64_t> number_in(const Json& json, const char* key) {
  return json.contains(key) ? std::optional(json.at(key).get<std::uint64_t>()) : std::nullopt;
}

}  // namespace

std::string format_baseline(const KubeletBaseline& saved) {
  const Baseline& baseline = saved.capacity;
  Json json = baseline;
  if (baseline.memory_bytes) json["memory_bytes"] = *baseline.memory_bytes;
  if (baseline.pids) json["pids"] = *baseline.pids;
  if (saved.kubelet) (json["kubelet"] = *saved.kubelet)["files"] = saved.kubelet_files;
  if (saved.kubelet && saved.started_with) json["kubelet"]["started_with"] = to_kubelet_json(*saved.started_with);
  if (saved.is_from_process) json["from_process"] = saved.last_seen ? Json(to_kubelet_json(*saved.last_seen)) : Json();
  return format_state(std::move(json), kBaselineVersion);
}

Result<KubeletBaseline> parse_baseline(std::string_view text) {
  return parse_state(text, kBaselineVersion, [](Json& json, int /*version*/) -> Result<KubeletBaseline> {
    KubeletBaseline saved;
    json.emplace("counted_is_spread", false);
    json.get_to(saved.capacity);
    saved.capacity.memory_bytes = number_in(json, "memory_bytes");
    saved.capacity.pids = number_in(json, "pids");
    if (saved.capacity.cpus.empty()) return system_failure("it lists no CPU");
    saved.is_from_process = json.contains("from_process");
    if (saved.is_from_process && !json.at("from_process").is_null())
      saved.last_seen =
          TRY(from_kubelet_json(json.at("from_process").get<std::string>(), "what the kubelet last ran with"));
    if (!json.contains("kubelet")) return saved;

    const Json& kubelet = json.at("kubelet");
    saved.kubelet = kubelet.get<KubeletRun>();
    kubelet.at("files").get_to(saved.kubelet_files);
    if (kubelet.contains("started_with")) {
      saved.started_with = TRY(
          from_kubelet_json(kubelet.at("started_with").get<std::string>(), "what the running kubelet started with"));
    }
    return saved;
  });
}

Result<std::optional<KubeletBaseline>> load_baseline(const Root& root) {
  Result<std::optional<std::string>> text = root.read_if_present(kBaselineFile);
  // What is no regular file fails without an error number. That is no damage, since no save can replace it.
  if (!text && is_damage(text.error())) text.error().error_number = EINVAL;
  return state_in(TRY(std::move(text)), root, kBaselineFile, parse_baseline);
}

}  // namespace coreward
