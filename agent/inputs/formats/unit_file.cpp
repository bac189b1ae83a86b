#include "agent/inputs/formats/unit_file.h"

#include <map>

#include "topology/base/text.h"

namespace coreward {

Result<std::vector<std::string>> find_unit_files(ConfigFiles& files, const std::string& unit,
                                                 std::span<const char* const> folders) {
  const std::string type = unit.substr(unit.rfind('.') + 1);
  std::vector<std::string> paths;
  std::map<std::string, std::string> drop_ins;  // by file name; the first one found hides the others of its name
  const auto add_drop_ins = [&](const std::string& folder, const std::string& name) -> Result<void> {
    const std::vector<std::string> found = TRY(files.glob(folder + "/" + name + ".d/*.conf"));
    for (const std::string& path : found) drop_ins.emplace(file_name_of(path), path);
    return {};
  };
  for (const char* const folder : folders) {
    const std::string path = path_from(folder, unit);
    if (paths.empty() && files.exists(path)) paths.push_back(path);
    TRY(add_drop_ins(folder, unit));
    // a-b-c.slice also has the drop-ins of a-b-.slice and a-.slice.
    for (std::size_t dash = unit.rfind('-'); dash != std::string::npos && dash > 0; dash = unit.rfind('-', dash - 1))
      TRY(add_drop_ins(folder, unit.substr(0, dash) + "-." + type));
  }
  // Drop-ins for every unit of a type, as in service.d, have the lowest priority. Only a slice needs no unit file.
  if (!paths.empty() || type == "slice") {
    for (const char* const folder : folders) TRY(add_drop_ins(folder, type));
  }
  for (const auto& [name, path] : drop_ins) paths.push_back(path);
  return paths;
}

std::string_view UnitLine::key() const {
  const std::size_t equals = text.find('=');
  return is_in_section && equals != std::string::npos ? trim(std::string_view(text).substr(0, equals)) : "";
}

std::string_view UnitLine::value() const { return trim(std::string_view(text).substr(text.find('=') + 1)); }

std::vector<UnitLine> parse_unit_file(std::string_view text, std::string_view section) {
  std::vector<UnitLine> lines;
  bool is_continued = false;
  std::size_t number = 0;
  for (std::string_view raw : split(text, '\n')) {
    ++number;
    if (raw.ends_with('\r')) raw.remove_suffix(1);
    if (trim(raw).starts_with('#') || trim(raw).starts_with(';') || (!is_continued && trim(raw).empty())) continue;
    if (!is_continued) lines.push_back({.text = "", .number = number});
    const std::string_view part = raw.substr(0, raw.find_last_not_of(" \t") + 1);
    lines.back().text += part;
    const bool ends_in_backslash = (part.size() - (part.find_last_not_of('\\') + 1)) % 2 == 1;
    if (ends_in_backslash) lines.back().text.back() = ' ';
    is_continued = ends_in_backslash && part.size() == raw.size();
    if (ends_in_backslash && !is_continued) lines.back().failed_continuation = number;
  }
  bool is_in_section = false;
  for (UnitLine& line : lines) {
    line.text = std::string(trim(line.text));
    if (line.text.starts_with('[')) is_in_section = line.text == section;
    line.is_in_section = is_in_section;
  }
  return lines;
}

}  // namespace coreward
