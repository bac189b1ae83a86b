#pragma once

#include <cerrno>

#include <nlohmann/json.hpp>

#include "cgroupfs/state_file.h"
#include "topology/base/json_limits.h"
#include "topology/base/text.h"
#include "topology/cpu_set.h"

namespace coreward {

using Json = nlohmann::json;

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
} catch (const Json::exception& error) {
  return system_failure(printable(error.what()));
}

inline std::string format_state(Json json, int version) {
  json["version"] = version;
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

inline Result<CpuSet> set_in(const Json& json, const char* key) {
  return CpuSet::parse(json.at(key).get<std::string>());
}

}  // namespace coreward
