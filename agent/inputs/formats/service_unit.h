#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/inputs/formats/environment.h"
#include "agent/inputs/formats/unit_file.h"
#include "topology/base/diagnostic.h"
#include "topology/base/error.h"

namespace coreward {

// What systemd would start for a service, according to its unit files.
struct ServiceUnit {
  std::vector<CommandWord> command;  // expanded; for `sh -c`, the words of the script; empty if there is none
  std::vector<std::vector<CommandWord>> start_pre;  // each ExecStartPre=, in the same form
  std::string working_directory = "/";
  Variables variables;
  std::optional<std::string> missing_file;  // "UNIT: EnvironmentFile: PATH", for one without which it cannot start
  bool may_make_files = false;              // before its command runs
  std::set<std::string> unexpanded;         // specifiers and substitutions that we cannot expand: "%a", "$()"
  std::optional<std::string> unknown;       // why some of its variables could not be read
  std::vector<std::string> files;
  Diagnostics warnings;

  // The first of `unexpanded` that the text holds.
  std::optional<std::string> unexpanded_in(std::string_view text) const;
};

// The values of an option of the unit's command, given after "=" or a space, under any of its names.
std::vector<CommandWord> option_values(const std::vector<CommandWord>& command,
                                       std::initializer_list<std::string_view> names);

Result<ServiceUnit> read_service_unit(ConfigFiles& files, const std::string& name);

}  // namespace coreward
