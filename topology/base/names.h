#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// For messages that list the known names, or tell which one was meant.
namespace coreward {

template <class Texts>
std::string comma_separated(const Texts& texts) {
  std::string joined;
  for (const auto& text : texts) joined.append(joined.empty() ? "" : ", ").append(text);
  return joined;
}

// Ignores case, and counts two swapped letters as one edit.
std::size_t edit_distance(std::string_view typed, std::string_view known);
// Whether they differ only in case, punctuation and a letter or two.
bool is_slip_for(std::string_view typed, std::string_view known);

}  // namespace coreward
