#include "topology/base/json_limits.h"

#include <cstddef>

#include <fmt/core.h>

namespace coreward {

Result<void> check_json_limits(std::string_view text) {
  constexpr int kDeepest = 64;
  constexpr int kMostValues = 2'000'000;
  int depth = 0;
  int values = 0;
  bool is_in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char next = text[at];
    if (next == '\\') ++at;
    if (next == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    const bool opens = next == '[' || next == '{';
    if (next == ']' || next == '}') --depth;
    if (opens && ++depth > kDeepest)
      return system_failure(fmt::format("it nests deeper than the limit of {} levels", kDeepest));
    if ((opens || next == ',') && ++values > kMostValues)
      return system_failure(fmt::format("it passes the limit of {} values", kMostValues));
  }
  return {};
}

}  // namespace coreward
