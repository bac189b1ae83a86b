#include "cgroupfs/state_file.h"

#include "cgroupfs/state_json.h"
#include "topology/base/path.h"

namespace coreward {

Result<void> save_state(Kernel& kernel, const std::string& file, std::string_view text) {
  const std::optional<std::string> earlier = TRY(kernel.root().read_if_present(file, kLargestStateFile));
  // Our files end with their version. One that ends as the new text does needs no parsing, which spares each NRI event.
  const std::string_view end = text.substr(text.rfind("\"version\""));
  if (earlier && !earlier->ends_with(end)) {
    const int version = Json::parse(text).at("version");
    const Result<void> is_sound = parse_state(*earlier, version, [](const Json&, int) { return Result<void>(); });
    if (!is_sound && !is_damage(is_sound.error())) return within("cannot replace " + file, is_sound.error());
    if (!is_sound) TRY(kernel.keep_damaged(file));
  }
  // What is outside /run has to outlast a power cut.
  if (!is_within(file, "/run")) return kernel.replace_lasting_file(file, text);
  TRY(kernel.make_folder(parent_of(file)));
  return kernel.replace_file(file, text);
}

}  // namespace coreward
