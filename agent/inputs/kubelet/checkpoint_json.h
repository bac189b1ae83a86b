#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "topology/base/root.h"
#include "topology/base/text.h"

// What the checkpoints of the kubelet's CPU and memory managers have in common. A value of the wrong type throws.
// Their checksum is the FNV-1a hash of a Go struct as go-spew prints it, which the dump_ functions imitate:
// https://github.com/kubernetes/kubernetes/blob/master/pkg/util/hash/hash.go
namespace coreward::checkpoint {

// Its maps are sorted by key, as the kubelet sorts them for its checksum.
using Json = nlohmann::json;

// Go matches keys in any case.
inline const Json& field(const Json& object, const char* key) {
  static const Json kAbsent;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (::strcasecmp(name.c_str(), key) == 0) return value;
  }
  return kAbsent;
}

inline std::string text_of(const Json& value) { return value.is_null() ? "" : value.get<std::string>(); }

template <class Print>
std::string dump_map(const Json& map, Print print) {
  std::string text;
  if (!map.is_null()) {
    for (const auto& [key, value] : map.get_ref<const Json::object_t&>())
      text += fmt::format("{}{}:{}", text.empty() ? "" : " ", key, print(value));
  }
  return "map[" + text + "]";
}

inline Result<void> check_sum(const Json& stored, const std::vector<std::uint32_t>& right) {
  const std::uint64_t sum = stored.is_null() ? 0 : stored.get<std::uint64_t>();
  if (is_among(right, sum)) return {};
  return system_failure(fmt::format("its checksum is {}, but its content gives {}", sum, right.front()));
}

// `read_fields` fills in the state, and `verify` checks the checksum of the layouts that have no "data" field.
template <class State>
State parse(std::string_view text, Result<void> (*read_fields)(const Json&, State&),
            Result<void> (*verify)(const Json&)) {
  State state;
  try {
    const Json json = Json::parse(text);
    // The newest layout has the real state as a string in "data". The fields beside it are for older kubelets.
    const std::string data = text_of(field(json, "data"));
    Result<void> result = data.empty() ? read_fields(json, state) : read_fields(Json::parse(data), state);
    if (result)
      result = data.empty() ? verify(json) : check_sum(field(json, "dataChecksum"), {fnv1a("(string)" + data)});
    if (!result) state.damage = result.error().message;
  } catch (const Json::exception&) {
    state.damage = text.empty() ? "it is empty" : "it is not the JSON that a kubelet writes";
  }
  return state;
}

// Nothing if there is no file.
template <class State>
Result<std::optional<State>> read(const Root& root, const std::string& file,
                                  Result<void> (*read_fields)(const Json&, State&),
                                  Result<void> (*verify)(const Json&)) {
  const Result<std::optional<std::string>> text = root.read_if_present(file);
  if (!text) return system_failure("cannot read " + printable(file));
  return *text ? std::optional(parse(**text, read_fields, verify)) : std::nullopt;
}

}  // namespace coreward::checkpoint
