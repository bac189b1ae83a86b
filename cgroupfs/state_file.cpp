#include "cgroupfs/state_file.h"

#include <filesystem>

#include <fmt/core.h>

#include "cgroupfs/files.h"
#include "cgroupfs/state_json.h"
#include "topology/base/path.h"

namespace coreward {

// A hard link needs no room, so this works on a full disk too.
Result<void> keep_damaged(const std::string& file) {
  constexpr int kMostKept = 100;
  std::error_code error;
  for (int number = 1; number <= kMostKept; ++number) {
    const std::string name = number == 1 ? file + ".damaged" : fmt::format("{}.damaged-{}", file, number);
    if (std::filesystem::equivalent(file, name, error)) return {};
    std::filesystem::create_hard_link(file, name, error);
    if (error != std::errc::file_exists) break;
  }
  return error ? system_failure("cannot keep the damaged " + file, error.value()) : Result<void>();
}

Result<void> save_state(const std::string& file, std::string_view text) {
  const std::optional<std::string> earlier = TRY(Root().read_if_present(file, kLargestStateFile));
  // Our files end with their version. One that ends as the new text does needs no parsing, which spares each NRI event.
  const std::string_view end = text.substr(text.rfind("\"version\""));
  if (earlier && !earlier->ends_with(end)) {
    const int version = Json::parse(text).at("version");
    const Result<void> is_sound = parse_state(*earlier, version, [](const Json&, int) { return Result<void>(); });
    if (!is_sound && !is_damage(is_sound.error())) return within("cannot replace " + file, is_sound.error());
    if (!is_sound) TRY(keep_damaged(file));
  }
  // What is outside /run has to outlast a power cut.
  return is_within(file, "/run") ? make_folder(parent_of(file)).and_then([&] { return replace_file(file, text); })
                                 : replace_lasting_file(file, std::string(text));
}

}  // namespace coreward
