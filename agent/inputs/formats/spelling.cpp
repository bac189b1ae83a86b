#include "agent/inputs/formats/spelling.h"

#include <array>

namespace coreward {

Result<bool> parse_boolean(std::string_view text) {
  const std::string lower = lower_case(trim(text));
  if (is_among(std::array{"true", "t", "1", "yes", "y", "on"}, lower)) return true;
  if (is_among(std::array{"false", "f", "0", "no", "n", "off"}, lower)) return false;
  return bad_input(in_quotes(text) + " is not a boolean; write true or false");
}

}  // namespace coreward
