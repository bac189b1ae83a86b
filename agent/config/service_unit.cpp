#include "agent/config/service_unit.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "agent/config/kubelet_rules.h"
#include "agent/config/spelling.h"
#include "topology/text.h"

namespace coreward {
namespace {

// The values of each key of [Service], since the last empty one, which resets it.
using Directives = std::map<std::string, std::vector<CommandWord>>;

// Without comments, and with continued lines joined.
std::vector<std::string> logical_lines(std::string_view text) {
  std::vector<std::string> lines;
  bool continued = false;
  for (const std::string_view line : split(text, '\n')) {
    if (trim(line).starts_with('#') || trim(line).starts_with(';')) continue;
    if (!continued) lines.emplace_back();
    lines.back() += line;
    const std::size_t backslashes = line.size() - (line.find_last_not_of('\\') + 1);
    continued = backslashes % 2 == 1;
    if (continued) lines.back().back() = ' ';
  }
  return lines;
}

// What a specifier means to the system's manager; see systemd.unit(5). Nothing for one that we do not know.
std::optional<std::string> meaning_of(char specifier, const std::string& unit, ConfigFiles& files) {
  constexpr Spellings<char, 16> kFixed{{{"%", '%'},
                                        {"/etc", 'E'},
                                        {"/var/lib", 'S'},
                                        {"/run", 't'},
                                        {"/var/cache", 'C'},
                                        {"/var/log", 'L'},
                                        {"/usr/share", 'D'},
                                        {"/tmp", 'T'},
                                        {"/var/tmp", 'V'},
                                        {"/root", 'h'},
                                        {"root", 'u'},
                                        {"root", 'g'},
                                        {"0", 'U'},
                                        {"0", 'G'},
                                        {"", 'i'},
                                        {"", 'I'}}};
  for (const auto& [text, letter] : kFixed) {
    if (letter == specifier) return std::string(text);
  }
  if (specifier == 'n') return unit;
  if (std::string_view("NpPjJ").find(specifier) != std::string_view::npos) {
    const std::string stem = unit.substr(0, unit.rfind('.'));
    return specifier == 'j' || specifier == 'J' ? stem.substr(stem.rfind('-') + 1) : stem;
  }
  if (specifier == 'm') return files.root().attribute("/etc/machine-id");
  if (specifier != 'H' && specifier != 'l') return std::nullopt;
  std::optional<std::string> host = files.root().attribute("/proc/sys/kernel/hostname");
  if (!host) host = files.root().attribute("/etc/hostname");
  return host && specifier == 'l' ? host->substr(0, host->find('.')) : host;
}

std::string with_specifiers_expanded(std::string_view text, const std::string& unit, ConfigFiles& files) {
  std::string result;
  while (!text.empty()) {
    const auto meaning = text.size() > 1 && text.front() == '%' ? meaning_of(text[1], unit, files) : std::nullopt;
    result += meaning ? *meaning : text.substr(0, 1);
    text.remove_prefix(meaning ? 2 : 1);
  }
  return result;
}

void read_directives(ConfigFiles& files, const TextFile& file, const std::string& unit, Directives& directives) {
  bool in_service = false;
  for (const std::string& whole : logical_lines(file.text)) {
    const std::string_view line = trim(whole);
    if (line.starts_with('[')) in_service = line == "[Service]";
    const std::size_t equals = line.find('=');
    if (!in_service || equals == std::string_view::npos) continue;
    std::vector<CommandWord>& values = directives[std::string(trim(line.substr(0, equals)))];
    const std::string_view value = trim(line.substr(equals + 1));
    if (value.empty()) {
      values.clear();
    } else {
      values.push_back({with_specifiers_expanded(value, unit, files), file.name()});
    }
  }
}

// The unit, then its drop-ins by name. A drop-in hides one of the same name in a folder of lower priority.
Result<std::vector<std::string>> unit_paths(ConfigFiles& files, const std::string& name) {
  std::vector<std::string> paths;
  std::map<std::string, std::string> drop_ins;
  for (const char* const folder : kUnitFolders) {
    const std::string unit = path_from(folder, name);
    if (paths.empty() && files.exists(unit)) paths.push_back(unit);
    const std::vector<std::string> found = TRY(files.glob(unit + ".d/*.conf"));
    for (const std::string& path : found) drop_ins.emplace(file_name_of(path), path);
  }
  for (const auto& drop_in : drop_ins) paths.push_back(drop_in.second);
  return paths;
}

void set_environment(const CommandWord& directive, ServiceUnit& unit) {
  for (const CommandWord& word : command_words(directive.text, directive.file)) {
    const std::size_t equals = word.text.find('=');
    if (word.text.starts_with("--")) {
      unit.warnings.push_back(
          {kKubeletIgnoresKey,
           fmt::format(
               "{}: Environment: systemd ends a variable at a space, so {} is lost; put the whole assignment in quotes",
               word.file, in_quotes(word.text.substr(0, equals)))});
    } else if (equals != std::string::npos) {
      unit.variables.set({word.text.substr(0, equals), word.text.substr(equals + 1), word.file});
    }
  }
}

Result<void> read_environment_file(ConfigFiles& files, const std::string& path, ServiceUnit& unit) {
  const std::optional<TextFile> file = TRY(files.read_maskable(path));
  if (!file) return {};
  unit.files.push_back(path);
  std::vector<Definition> assignments = TRY(parse_assignments(*file));
  for (Definition& assignment : assignments) {
    if (!assignment.exported) {
      unit.variables.set(std::move(assignment));
    } else if (trim(assignment.value).starts_with('-')) {
      unit.warnings.push_back(
          {"configuration",
           fmt::format("{}: {}: systemd ignores a line with \"export\", so its flags do not count; remove that word",
                       file->name(), in_quotes(assignment.name))});
    }
  }
  return {};
}

Result<void> read_environment_files(ConfigFiles& files, const std::vector<CommandWord>& directives, ServiceUnit& unit) {
  for (const CommandWord& directive : directives) {
    const bool optional = directive.text.starts_with('-');
    const std::string pattern = directive.text.substr(optional ? 1 : 0);
    if (!pattern.starts_with('/')) continue;  // as systemd does
    const std::vector<std::string> paths = TRY(files.glob(pattern));
    if (directives.size() > ConfigFiles::kMostDropIns) {
      return bad_input(fmt::format("{}: EnvironmentFile: there are more than the limit of {}; merge some",
                                   directive.file, ConfigFiles::kMostDropIns));
    }
    for (const std::string& path : paths) TRY(read_environment_file(files, path, unit));
    if (paths.empty() && !optional) {
      unit.can_start = false;
      unit.warnings.push_back(
          {"configuration",
           fmt::format("{}: EnvironmentFile: {} does not exist yet, and the service cannot start without it",
                       directive.file, in_quotes(pattern))});
    }
  }
  return {};
}

Result<std::vector<CommandWord>> command_of(const CommandWord& directive, const Variables& variables) {
  const std::string_view line = directive.text;
  const std::string_view prefixes = line.substr(0, line.find_first_not_of("@-:+!"));
  std::vector<CommandWord> command = command_words(line.substr(prefixes.size()), directive.file);
  if (prefixes.find(':') == std::string_view::npos) command = TRY(variables.expand(command));
  for (std::size_t i = 0; i + 2 < command.size(); ++i) {
    const std::string program = file_name_of(command[i].text);
    const std::string& option = command[i + 1].text;
    if ((program == "sh" || program == "bash") && option.starts_with('-') && option.ends_with('c')) {
      return variables.expand(command_words(command[i + 2].text, command[i + 2].file));
    }
  }
  return command;
}

}  // namespace

Result<ServiceUnit> read_service_unit(ConfigFiles& files, const std::string& name) {
  ServiceUnit unit;
  Directives directives;
  const std::vector<std::string> paths = TRY(unit_paths(files, name));
  for (const std::string& path : paths) {
    const std::optional<TextFile> file = TRY(files.read_maskable(path));
    if (!file) continue;
    if (file->text.empty() && file_name_of(path) == name) return unit;  // masked
    unit.files.push_back(path);
    read_directives(files, *file, name, directives);
  }

  // Files override Environment=, wherever they are named.
  for (const CommandWord& directive : directives["Environment"]) set_environment(directive, unit);
  TRY(read_environment_files(files, directives["EnvironmentFile"], unit));
  for (const CommandWord& directive : directives["WorkingDirectory"]) {
    unit.working_directory = path_from("/", directive.text.substr(directive.text.starts_with('-') ? 1 : 0));
  }
  const std::vector<CommandWord>& starts = directives["ExecStart"];
  if (!starts.empty()) unit.command = TRY(command_of(starts.back(), unit.variables));
  for (const CommandWord& directive : directives["ExecStartPre"])
    unit.preparations.push_back(TRY(command_of(directive, unit.variables)));
  return unit;
}

std::vector<CommandWord> option_values(const std::vector<CommandWord>& command,
                                       std::initializer_list<std::string_view> names) {
  std::vector<CommandWord> values;
  for (std::size_t i = 0; i < command.size(); ++i) {
    const std::string& word = command[i].text;
    const std::size_t equals = word.find('=');
    if (std::find(names.begin(), names.end(), word.substr(0, equals)) == names.end()) continue;
    if (equals != std::string::npos) {
      values.push_back({word.substr(equals + 1), command[i].file});
    } else if (i + 1 < command.size()) {
      values.push_back(command[++i]);
    }
  }
  return values;
}

}  // namespace coreward
