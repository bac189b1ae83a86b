#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/base/error.h"
#include "topology/base/names.h"
#include "topology/base/spellings.h"
#include "topology/base/text.h"

namespace coreward {

template <class T, std::size_t N>
Result<T> value_spelled(const Spellings<T, N>& spellings, std::string_view name) {
  std::vector<std::string_view> known;
  for (const Spelling<T>& spelling : spellings) {
    if (spelling.name == name) return spelling.value;
    known.push_back(spelling.name);
  }
  return bad_input(in_quotes(name) + " is unknown; write one of " + comma_separated(known));
}

// The result, with `origin` before the message of its error.
template <class T>
Result<T> blame(std::string_view origin, Result<T> result) {
  if (!result) return within(origin, std::move(result.error()));
  return result;
}

// Accepts the booleans of Go and of YAML 1.1, in any case.
Result<bool> parse_boolean(std::string_view text);

}  // namespace coreward
