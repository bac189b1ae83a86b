#pragma once

#include <cerrno>
#include <stdexcept>

#include <nlohmann/json.hpp>

#include "cgroupfs/state_file.h"
#include "topology/base/json_limits.h"
#include "topology/base/text.h"
#include "topology/cpu_set.h"

namespace coreward {

using Json = nlohmann::json;

inline void to_json(Json& json, const CpuSet& set) { json = set.str(); }
inline void from_json(const Json& json, CpuSet& set) {
  Result<CpuSet> parsed = CpuSet::parse(json.get<std::string>());
  if (!parsed) throw std::invalid_argument(parsed.error().message);
  set = *std::move(parsed);
}

// A stored path must not lead out of the hierarchy.
inline std::string cgroup_path_in(const Json& json) {
  auto path = json.get<std::string>();
  if (!is_cgroup_path(path)) throw std::invalid_argument(in_quotes(path) + " is no cgroup path");
  return path;
}

// Calls `convert(json, version)` for a file of any version up to `latest`. A missing key or a wrong type is an error.
template <class Convert>
auto parse_state(std::string_view text, int latest, Convert convert)
    -> decltype(convert(std::declval<Json&>(), 1)) try {
  TRY(check_json_limits(text));
  Json json = Json::parse(text);
  const int version = json.at("version").get<int>();
  if (version > latest) return Failure(Error{Fault::kSystem, "it was written by a later coreward", ENOTSUP});
  if (version < 1) return system_failure("it has no valid version");
  return convert(json, version);
} catch (const std::exception& error) {
  return system_failure(printable(error.what()));
}

inline std::string format_state(Json json, int version) {
  json["version"] = version;
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace coreward
