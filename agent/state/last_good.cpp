#include "agent/state/last_good.h"

#include "cgroupfs/state_json.h"

namespace coreward {
namespace {

constexpr int kLastGoodVersion = 1;

Result<std::vector<TextFile>> parse_last_good(std::string_view text) {
  return parse_state(text, kLastGoodVersion, [](const Json& json, int /*version*/) -> Result<std::vector<TextFile>> {
    std::vector<TextFile> files;
    for (const Json& entry : json.at("files")) {
      TextFile& file = files.emplace_back();
      entry.at("path").get_to(file.path);
      entry.at("text").get_to(file.text);
    }
    return files;
  });
}

}  // namespace

std::string format_last_good(const std::vector<TextFile>& files) {
  Json listed = Json::array();
  for (const TextFile& file : files) listed.push_back({{"path", file.path}, {"text", file.text}});
  return format_state({{"files", listed}}, kLastGoodVersion);
}

Result<void> save_last_good(const std::string& text) {
  Result<void> until_reboot = save_state(kLastGoodFile, text);
  // A copy that is unchanged is not written, so that a boot does not wait for the disk.
  if (Root().read(kLastingGoodFile) != text) TRY(save_state(kLastingGoodFile, text));
  return until_reboot;
}

Result<std::optional<std::vector<TextFile>>> load_last_good(const Root& root) {
  Result<std::optional<std::vector<TextFile>>> files = load_state(root, kLastGoodFile, parse_last_good);
  return files && *files ? files : load_state(root, kLastingGoodFile, parse_last_good);
}

}  // namespace coreward
