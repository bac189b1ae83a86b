#pragma once

#include <array>
#include <string_view>

namespace coreward {

// How a value is written in a file. Reading and printing share each table.
template <class T>
struct Spelling {
  std::string_view name;
  T value;
};

template <class T, std::size_t N>
using Spellings = std::array<Spelling<T>, N>;

template <class T, std::size_t N>
std::string_view spelling_of(const Spellings<T, N>& spellings, T value) {
  for (const Spelling<T>& spelling : spellings) {
    if (spelling.value == value) return spelling.name;
  }
  return "";
}

}  // namespace coreward
