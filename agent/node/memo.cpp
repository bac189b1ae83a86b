#include "agent/node/memo.h"

#include <nlohmann/json.hpp>

#include "agent/config/kubelet_json.h"
#include "cgroupfs/state_file.h"
#include "topology/text.h"

namespace coreward {
namespace {

using Json = nlohmann::json;

constexpr int kFormatVersion = 1;

std::optional<std::uint64_t> number_in(const Json& json, const char* key) {
  return json.contains(key) ? std::optional(json.at(key).get<std::uint64_t>()) : std::nullopt;
}

}  // namespace

std::string format_memo(const Memo& memo) {
  const Baseline& baseline = memo.baseline;
  Json json{{"version", kFormatVersion},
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

Result<Memo> parse_memo(std::string_view text) try {
  const Json json = Json::parse(text);
  if (json.at("version").get<int>() != kFormatVersion) return system_failure("it was written by a later coreward");
  Memo memo;
  memo.baseline.cpus = TRY(set_in(json, "cpus"));
  memo.baseline.counted = TRY(set_in(json, "counted"));
  memo.baseline.counted_is_spread = json.value("counted_is_spread", false);
  memo.baseline.kubelet_picked = TRY(set_in(json, "kubelet_picked"));
  memo.baseline.memory_bytes = number_in(json, "memory_bytes");
  memo.baseline.pids = number_in(json, "pids");
  if (memo.baseline.cpus.empty()) return system_failure("it lists no CPU");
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

Result<std::optional<Memo>> load_memo(const Root& root) { return load_state(root, kMemoFile, parse_memo); }

}  // namespace coreward
