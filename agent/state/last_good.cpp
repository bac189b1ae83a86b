#include "agent/state/last_good.h"

#include <nlohmann/json.hpp>

#include "cgroupfs/state_file.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Json = nlohmann::json;

constexpr int kLastGoodVersion = 1;

Result<std::vector<TextFile>> parse_last_good(std::string_view text) try {
  const Json json = Json::parse(text);
  if (json.at("version").get<int>() != kLastGoodVersion) return system_failure("it was written by a later coreward");
  std::vector<TextFile> files;
  for (const Json& entry : json.at("files")) {
    TextFile& file = files.emplace_back();
    entry.at("path").get_to(file.path);
    entry.at("text").get_to(file.text);
  }
  return files;
} catch (const Json::exception& error) {
  return system_failure(printable(error.what()));
}

}  // namespace

std::string format_last_good(const std::vector<TextFile>& files) {
  Json listed = Json::array();
  for (const TextFile& file : files) listed.push_back({{"path", file.path}, {"text", file.text}});
  return Json{{"version", kLastGoodVersion}, {"files", listed}}.dump(1, ' ', false, Json::error_handler_t::replace) +
         '\n';
}

Result<std::optional<std::vector<TextFile>>> load_last_good(const Root& root) {
  return load_state(root, kLastGoodFile, parse_last_good);
}

}  // namespace coreward
