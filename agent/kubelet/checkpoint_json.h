#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "topology/base/error.h"

// What the checkpoints of the kubelet's managers have in common. A value of the wrong type throws, as Json does.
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

// A map as Go's dump prints it.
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
  if (std::find(right.begin(), right.end(), sum) != right.end()) return {};
  return system_failure(fmt::format("its checksum is {}, but its content gives {}", sum, right.front()));
}

}  // namespace coreward::checkpoint
