#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cgroupfs/kernel.h"

// What our state files have in common.
namespace coreward {

inline constexpr const char* kStateFolder = "/run/coreward";
inline constexpr const char* kLastGoodFile = "/run/coreward/last-good.json";
inline constexpr const char* kLastingGoodFile = "/var/lib/coreward/last-good.json";
// For the files that list containers.
inline constexpr std::size_t kLargestStateFile = std::size_t{32} << 20;

// The state in a file that has been read already. Nothing if there is no such file.
template <class State>
Result<std::optional<State>> state_in(const std::optional<std::string>& text, const Root& root, const char* file,
                                      Result<State> (*parse)(std::string_view)) {
  if (!text) return std::optional<State>();
  Result<State> state = parse(*text);
  if (!state)
    return within("cannot use " + root.display(file),
                  {Fault::kSystem, state.error().message, state.error().error_number});
  return std::optional(std::move(*state));
}

template <class State>
Result<std::optional<State>> load_state(const Root& root, const char* file, Result<State> (*parse)(std::string_view),
                                        std::size_t limit = Root::kLargestFile) {
  return state_in(TRY(root.read_if_present(file, limit)), root, file, parse);
}

// Replaces one of our files. A damaged one is kept, and a later release's is never written over.
Result<void> save_state(Kernel& kernel, const std::string& file, std::string_view text);

}  // namespace coreward
