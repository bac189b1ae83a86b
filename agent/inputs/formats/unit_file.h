#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/formats/config_files.h"

// The files and the syntax that all kinds of systemd unit share. libsystemd exports no parser for them.
namespace coreward {

// Where people and packages put units. Highest priority first.
inline constexpr std::array kUnitFolders{"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system",
                                         "/usr/lib/systemd/system", "/lib/systemd/system"};

// The unit's own file, if any, and then its drop-ins, in the order in which systemd reads them. Follows
// https://github.com/systemd/systemd/blob/main/src/shared/dropin.c
Result<std::vector<std::string>> find_unit_files(ConfigFiles& files, const std::string& unit,
                                                 std::span<const char* const> folders = kUnitFolders);

// A line of a unit file, with its continuation lines joined to it.
struct UnitLine {
  std::string text;  // trimmed
  std::size_t number = 0;
  bool is_in_section = false;
  std::size_t failed_continuation = 0;  // the number of its last line, if that has a blank after its backslash

  // Empty unless the line is an assignment in the section that was asked for.
  std::string_view key() const;
  std::string_view value() const;
};

// Returns all lines except comments. Give `section` with its brackets. Follows
// https://github.com/systemd/systemd/blob/main/src/shared/conf-parser.c
std::vector<UnitLine> parse_unit_file(std::string_view text, std::string_view section);

}  // namespace coreward
