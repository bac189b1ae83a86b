#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// INI files, as Python's configparser reads them for TuneD.
namespace coreward {

// A key that is set again keeps its place, and takes the later value.
class IniSection {
 public:
  struct Entry {
    std::string key;
    std::string value{};
    int line = 0;
  };

  Entry& set(std::string_view key, std::string_view value, int line = 0);
  std::string value_or(const std::string& key, const std::string& fallback) const;
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> places_;
};

struct IniFile {
  struct Line {
    int number = 0;
    std::string text;
  };

  // By heading, in the order of the file. The first has the heading "", and the lines before any other.
  std::vector<std::pair<std::string, IniSection>> sections;
  std::optional<Line> first_stray_line;  // it is no heading, no key and no part of a value

  std::string value_or(std::string_view heading, const std::string& key, const std::string& fallback) const;
};

// A comment starts only after white space, and a line that is indented deeper than its key continues the value.
IniFile read_ini(std::string_view text);

}  // namespace coreward
