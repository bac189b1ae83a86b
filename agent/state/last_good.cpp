#include "agent/state/last_good.h"

#include "cgroupfs/state_json.h"

namespace coreward {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TextFile, path, text)

namespace {

constexpr int kLastGoodVersion = 1;

Result<std::vector<TextFile>> parse_last_good(std::string_view text) {
  return parse_state(text, kLastGoodVersion, [](const Json& json, int /*version*/) -> Result<std::vector<TextFile>> {
    return json.at("files").get<std::vector<TextFile>>();
  });
}

}  // namespace

Result<void> save_last_good(Kernel& kernel, const std::vector<TextFile>& files) {
  const std::string text = format_state({{"files", files}}, kLastGoodVersion);
  Result<void> outcome;
  for (const char* file : {kLastGoodFile, kLastingGoodFile}) {
    // A copy that is unchanged is not written, so that a boot does not wait for the disk.
    const Result<void> saved = kernel.root().read(file) == text ? Result<void>() : save_state(kernel, file, text);
    if (outcome) outcome = saved;
  }
  return outcome;
}

void migrate_last_good(Kernel& kernel) {
  if (kernel.root().exists(kLastingGoodFile)) return;
  if (const auto files = load_last_good(kernel.root()); files && *files) (void)save_last_good(kernel, **files);
}

Result<std::optional<std::vector<TextFile>>> load_last_good(const Root& root) {
  Result<std::optional<std::vector<TextFile>>> files = load_state(root, kLastGoodFile, parse_last_good);
  return files && *files ? files : load_state(root, kLastingGoodFile, parse_last_good);
}

}  // namespace coreward
