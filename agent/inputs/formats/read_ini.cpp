#include "agent/inputs/formats/read_ini.h"

#include <algorithm>

#include "topology/base/text.h"

namespace coreward {

IniSection::Entry& IniSection::set(std::string_view key, std::string_view value, int line) {
  const auto [place, is_new] = places_.try_emplace(std::string(key), entries_.size());
  if (is_new) entries_.emplace_back();
  return entries_[place->second] = {.key = place->first, .value = std::string(value), .line = line};
}

std::string IniSection::value_or(const std::string& key, const std::string& fallback) const {
  const auto place = places_.find(key);
  return place == places_.end() ? fallback : entries_[place->second].value;
}

std::string IniFile::value_or(std::string_view heading, const std::string& key, const std::string& fallback) const {
  const auto found = std::ranges::find_if(sections, [&](const auto& section) { return section.first == heading; });
  return found == sections.end() ? fallback : found->second.value_or(key, fallback);
}

IniFile read_ini(std::string_view text) {
  IniFile file;
  file.sections.emplace_back();
  std::map<std::string_view, std::size_t> places{{"", 0}};
  std::size_t section = 0;
  IniSection::Entry* last = nullptr;  // the entry that an indented line continues
  std::size_t last_indent = 0;
  int number = 0;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    const std::size_t indent = line.find_first_not_of(" \t");
    line = trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    const std::size_t equals = line.find('=');
    if (last != nullptr && indent > last_indent) {
      last->value.append(" ").append(line);
    } else if (line.starts_with('[') && has_part(line, ']')) {
      const auto [place, is_new] = places.try_emplace(line.substr(1, line.rfind(']') - 1), file.sections.size());
      if (is_new) file.sections.emplace_back(place->first, IniSection());
      section = place->second;
      last = nullptr;
    } else if (equals != std::string_view::npos) {
      last = &file.sections[section].second.set(trim(line.substr(0, equals)), trim(line.substr(equals + 1)), number);
      last_indent = indent;
    } else if (!file.first_stray_line) {
      file.first_stray_line = {number, std::string(line)};
    }
  }
  return file;
}

}  // namespace coreward
