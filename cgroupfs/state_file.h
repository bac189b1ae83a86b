#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "topology/base/root.h"

// What our state files have in common.
namespace coreward {

inline constexpr const char* kStateFolder = "/run/coreward";
inline constexpr const char* kLastGoodFile = "/run/coreward/last-good.json";
// For the files that list containers.
inline constexpr std::size_t kLargestStateFile = std::size_t{32} << 20;

// Nothing if there is no such file.
template <class State>
Result<std::optional<State>> load_state(const Root& root, const char* file, Result<State> (*parse)(std::string_view),
                                        std::size_t limit = Root::kLargestFile) {
  const std::optional<std::string> text = TRY(root.read_if_present(file, limit));
  if (!text) return std::optional<State>();
  Result<State> state = parse(*text);
  if (!state) return system_failure("cannot use " + root.display(file) + ": " + state.error().message);
  return std::optional(std::move(*state));
}

}  // namespace coreward
