#include "agent/state/baseline_file.h"

#include <nlohmann/json.hpp>

#include "agent/kubelet/kubelet_json.h"
#include "cgroupfs/state_file.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Json = nlohmann::json;

constexpr int kBaselineVersion = 1;

std::optional<std::uint64_t> number_in(const Json& json, const char* key) {
  return json.contains(key) ? std::optional(json.at(key).get<std::uint64_t>()) : std::nullopt;
}

}  // namespace

std::string format_baseline(const KubeletBaseline& memo) {
  const Baseline& baseline = memo.capacity;
  Json json{{"version", kBaselineVersion},
            {"cpus", baseline.cpus.str()},
            {"counted", baseline.counted.str()},
            {"counted_is_spread", baseline.counted_is_spread},
            {"kubelet_picked", baseline.kubelet_picked.str()}};
  if (baseline.memory_bytes) json["memory_bytes"] = *baseline.memory_bytes;
  if (baseline.pids) json["pids"] = *baseline.pids;
  if (memo.kubelet)
    json["kubelet"] = {
        {"pid", memo.kubelet->pid}, {"start_ticks", memo.kubelet->start_ticks}, {"files", memo.kubelet_files}};
  if (memo.kubelet && memo.started_with) json["kubelet"]["started_with"] = to_kubelet_json(*memo.started_with);
  if (memo.is_from_process) json["from_process"] = memo.last_seen ? Json(to_kubelet_json(*memo.last_seen)) : Json();
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

Result<KubeletBaseline> parse_baseline(std::string_view text) try {
  const Json json = Json::parse(text);
  if (json.at("version").get<int>() != kBaselineVersion) return system_failure("it was written by a later coreward");
  KubeletBaseline memo;
  memo.capacity.cpus = TRY(set_in(json, "cpus"));
  memo.capacity.counted = TRY(set_in(json, "counted"));
  memo.capacity.counted_is_spread = json.value("counted_is_spread", false);
  memo.capacity.kubelet_picked = TRY(set_in(json, "kubelet_picked"));
  memo.capacity.memory_bytes = number_in(json, "memory_bytes");
  memo.capacity.pids = number_in(json, "pids");
  if (memo.capacity.cpus.empty()) return system_failure("it lists no CPU");
  memo.is_from_process = json.contains("from_process");
  if (memo.is_from_process && !json.at("from_process").is_null())
    memo.last_seen =
        TRY(from_kubelet_json(json.at("from_process").get<std::string>(), "what the kubelet last ran with"));
  if (!json.contains("kubelet")) return memo;

  const Json& kubelet = json.at("kubelet");
  memo.kubelet = {kubelet.at("pid").get<int>(), kubelet.at("start_ticks").get<std::uint64_t>()};
  kubelet.at("files").get_to(memo.kubelet_files);
  if (kubelet.contains("started_with")) {
    memo.started_with =
        TRY(from_kubelet_json(kubelet.at("started_with").get<std::string>(), "what the running kubelet started with"));
  }
  return memo;
} catch (const Json::exception& error) {
  return system_failure(printable(error.what()));
}

Result<std::optional<KubeletBaseline>> load_baseline(const Root& root) {
  return load_state(root, kBaselineFile, parse_baseline);
}

}  // namespace coreward
