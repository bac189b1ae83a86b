#include "topology/base/names.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

namespace coreward {

std::size_t edit_distance(std::string_view typed, std::string_view known) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(typed[i - 1])) ==
           std::tolower(static_cast<unsigned char>(known[j - 1]));
  };
  const std::size_t width = known.size() + 1;
  std::vector<std::size_t> costs((typed.size() + 1) * width);
  const auto cost = [&](std::size_t i, std::size_t j) -> std::size_t& { return costs[i * width + j]; };
  std::iota(costs.begin(), costs.end(), 0);
  for (std::size_t i = 1; i <= typed.size(); ++i) {
    cost(i, 0) = i;
    for (std::size_t j = 1; j < width; ++j) {
      cost(i, j) = std::min({cost(i - 1, j) + 1, cost(i, j - 1) + 1, cost(i - 1, j - 1) + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) cost(i, j) = std::min(cost(i, j), cost(i - 2, j - 2) + 1);
    }
  }
  return costs.back();
}

bool is_slip_for(std::string_view typed, std::string_view known) {
  constexpr std::size_t kMostEdits = 2;
  constexpr std::size_t kLongestName = 100;
  const auto letters_of = [](std::string_view name) {
    std::string letters;
    for (const char letter : name.substr(0, kLongestName)) {
      const auto byte = static_cast<unsigned char>(letter);
      if (std::isalnum(byte) != 0) letters += static_cast<char>(std::tolower(byte));
    }
    return letters;
  };
  const std::string ours = letters_of(known);
  const std::string theirs = letters_of(typed);
  // A short name is two edits away from too many others.
  const std::size_t allowed = std::min(kMostEdits, ours.size() / 5);
  return !ours.empty() && std::max(ours.size(), theirs.size()) - std::min(ours.size(), theirs.size()) <= allowed &&
         edit_distance(theirs, ours) <= allowed;
}

}  // namespace coreward
