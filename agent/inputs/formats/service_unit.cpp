#include "agent/inputs/formats/service_unit.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include <fmt/core.h>

#include "agent/inputs/formats/slips.h"
#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

struct Directive {
  std::string text;
  std::string file;  // printable
  std::size_t line = 0;

  std::string place() const { return fmt::format("{}:{}", file, line); }
};

// The values of each key of [Service]. An empty assignment clears the values before it.
using Directives = std::map<std::string, std::vector<Directive>>;

std::optional<std::string> os_release_field(ConfigFiles& files, const std::string& name) {
  std::optional<std::string> text = files.root().attribute("/etc/os-release");
  if (!text) text = files.root().attribute("/usr/lib/os-release");
  for (const Definition& field :
       parse_assignments({"os-release", text.value_or("")}).value_or(std::vector<Definition>())) {
    if (field.name == name) return field.value;
  }
  return std::nullopt;
}

// What a specifier means to the system's manager; see systemd.unit(5). Nothing for one that we do not know.
std::optional<std::string> meaning_of(char specifier, const std::string& unit_path, ConfigFiles& files) {
  static const std::map<char, std::string> kFixed{
      {'%', "%"},          {'E', "/etc"}, {'S', "/var/lib"}, {'t', "/run"},  {'C', "/var/cache"}, {'L', "/var/log"},
      {'D', "/usr/share"}, {'T', "/tmp"}, {'V', "/var/tmp"}, {'h', "/root"}, {'u', "root"},       {'g', "root"},
      {'U', "0"},          {'G', "0"},    {'i', ""},         {'I', ""}};
  if (kFixed.contains(specifier)) return kFixed.at(specifier);
  std::string unit = file_name_of(unit_path);
  if (specifier == 'n') return unit;
  if (specifier == 'y') return unit_path;
  if (specifier == 'Y') return folder_of(unit_path);
  if (specifier == 'o') return os_release_field(files, "ID");
  if (specifier == 'w') return os_release_field(files, "VERSION_ID");
  if (is_among(std::string_view("NpPjJ"), specifier)) {
    const std::string stem = unit.substr(0, unit.rfind('.'));
    return specifier == 'j' || specifier == 'J' ? stem.substr(stem.rfind('-') + 1) : stem;
  }
  if (specifier == 'm') return files.root().attribute("/etc/machine-id");
  if (specifier != 'H' && specifier != 'l') return std::nullopt;
  std::optional<std::string> host = files.root().attribute("/proc/sys/kernel/hostname");
  if (!host) host = files.root().attribute("/etc/hostname");
  return host && specifier == 'l' ? host->substr(0, host->find('.')) : host;
}

std::string with_specifiers_expanded(std::string_view text, const std::string& unit_path, ConfigFiles& files,
                                     ServiceUnit& unit) {
  std::string result;
  while (!text.empty()) {
    const bool is_specifier = text.size() > 1 && text.front() == '%';
    const auto meaning = is_specifier ? meaning_of(text[1], unit_path, files) : std::nullopt;
    if (is_specifier && !meaning && std::isalpha(static_cast<unsigned char>(text[1])) != 0)
      unit.unexpanded.emplace(text.substr(0, 2));
    result += meaning ? *meaning : text.substr(0, 1);
    text.remove_prefix(meaning ? 2 : 1);
  }
  return result;
}

// Each kind of mistake is reported once, since the later ones usually follow from the first.
void warn_of_ignored_lines(const std::vector<UnitLine>& lines, const std::string& file, Diagnostics& warnings) {
  const auto broken = std::ranges::find_if(lines, &UnitLine::failed_continuation);
  if (broken != lines.end()) {
    warnings.push_back(
        {kKubeletIgnoresKey,
         fmt::format("{}:{}: a space follows the backslash, so systemd does not continue the line; remove the space",
                     file, broken->failed_continuation)});
  }
  for (const UnitLine& line : lines) {
    const std::string place = fmt::format("{}:{}", file, line.number);
    if (line.text.starts_with("--")) return warnings.push_back(lost_line(place, line.text));
    if (!line.is_in_section && (line.text.starts_with("Environment") || line.text.starts_with("ExecStart="))) {
      return warnings.push_back(
          {kKubeletIgnoresKey, place + ": systemd ignores this line outside its section; put [Service] above it"});
    }
  }
}

void read_directives(ConfigFiles& files, const TextFile& file, const std::string& unit_path, Directives& directives,
                     ServiceUnit& unit) {
  const std::vector<UnitLine> lines = parse_unit_file(file.text, "[Service]");
  warn_of_ignored_lines(lines, file.name(), unit.warnings);
  for (const UnitLine& line : lines) {
    if (line.key().empty()) continue;
    std::vector<Directive>& values = directives[std::string(line.key())];
    if (line.value().empty()) {
      values.clear();
    } else {
      values.push_back({.text = with_specifiers_expanded(line.value(), unit_path, files, unit),
                        .file = file.name(),
                        .line = line.number});
    }
  }
}

void set_environment(const Directive& directive, ServiceUnit& unit) {
  bool is_meant_as_comment = false;
  for (const CommandWord& word : command_words(directive.text, directive.file, Hash::kIsText)) {
    const std::size_t equals = word.text.find('=');
    if (word.text.starts_with('#')) is_meant_as_comment = true;
    if (word.text.starts_with("--") && !is_meant_as_comment) {
      unit.warnings.push_back(
          {kKubeletIgnoresKey,
           fmt::format(
               "{}: Environment: systemd ends a variable at a space, so {} is lost; put the whole assignment in quotes",
               word.file, in_quotes(word.text.substr(0, equals)))});
    } else if (equals != std::string::npos) {
      unit.variables.set({.name = word.text.substr(0, equals),
                          .value = word.text.substr(equals + 1),
                          .file = word.file,
                          .line = directive.line});
    }
  }
}

Result<void> read_environment_file(ConfigFiles& files, const std::string& path, ServiceUnit& unit) {
  const std::optional<TextFile> file = TRY(files.read_maskable(path));
  if (!file) return {};
  unit.files.push_back(path);
  std::vector<Definition> assignments = TRY(parse_assignments(*file, &unit.warnings));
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

Result<void> read_environment_files(ConfigFiles& files, const std::vector<Directive>& directives, ServiceUnit& unit) {
  for (const Directive& directive : directives) {
    const bool optional = directive.text.starts_with('-');
    const std::string pattern = directive.text.substr(optional ? 1 : 0);
    if (const std::optional<std::string> part = unit.unexpanded_in(pattern)) {
      unit.unknown = fmt::format("{}: EnvironmentFile: coreward cannot expand {}", directive.place(), in_quotes(*part));
      continue;
    }
    if (!pattern.starts_with('/')) continue;  // as systemd does
    const std::vector<std::string> paths = TRY(files.glob(pattern));
    if (directives.size() > ConfigFiles::kMostDropIns) {
      return bad_input(fmt::format("{}: EnvironmentFile: there are more than the limit of {}; merge some",
                                   directive.file, ConfigFiles::kMostDropIns));
    }
    for (const std::string& path : paths) TRY(read_environment_file(files, path, unit));
    if (paths.empty() && !optional) {
      unit.missing_file = fmt::format("{}: EnvironmentFile: {}", directive.file, in_quotes(pattern));
      unit.warnings.push_back(
          {"configuration",
           fmt::format("{}: EnvironmentFile: {} does not exist yet, and the service cannot start without it",
                       directive.file, in_quotes(pattern))});
    }
  }
  return {};
}

// Replaces each command substitution in a shell script, `...` or $(...), with a bare "$()".
std::string without_substitutions(std::string_view script) {
  std::string result;
  int depth = 0;
  bool in_backticks = false;
  for (const char next : script) {
    if (depth > 0) {
      if (next == '(') ++depth;
      if (next == ')') --depth;
    } else if (next == '`') {
      in_backticks = !in_backticks;
      if (in_backticks) result += "$()";
    } else if (!in_backticks && next == '(' && result.ends_with('$')) {
      depth = 1;
      result += "()";
    } else if (!in_backticks) {
      result += next;
    }
  }
  return result;
}

Result<std::vector<CommandWord>> command_of(const Directive& directive, ServiceUnit& unit) {
  const std::string_view line = directive.text;
  const std::string_view prefixes = line.substr(0, line.find_first_not_of("@-:+!"));
  std::vector<CommandWord> command = command_words(line.substr(prefixes.size()), directive.file, Hash::kIsText);
  if (!has_part(prefixes, ':')) command = TRY(unit.variables.expand(command));
  for (std::size_t i = 0; i + 2 < command.size(); ++i) {
    const std::string program = file_name_of(command[i].text);
    const std::string& option = command[i + 1].text;
    if ((program == "sh" || program == "bash") && option.starts_with('-') && option.ends_with('c')) {
      unit.unexpanded.emplace("$()");
      std::vector<CommandWord> script = command_words(without_substitutions(command[i + 2].text), command[i + 2].file);
      // A $() that is not a flag's value may expand to flags. Blank it, so that it is not reported as a stray word.
      for (std::size_t at = 1; at < script.size(); ++at) {
        const std::string& before = script[at - 1].text;
        const bool is_value = before.starts_with('-') && !has_part(before, '=');
        if (script[at].text == "$()" && !is_value) script[at].text.clear();
      }
      return unit.variables.expand(script);
    }
  }
  return command;
}

void warn_of_variables(const Directive& start, ServiceUnit& unit) {
  constexpr std::size_t kMostNames = 64;
  std::vector<std::string> used = variables_named_in(start.text);
  if (used.size() > kMostNames) used.resize(kMostNames);
  const std::vector<std::string_view> parts = words(start.text);
  const bool has_no_wrapper = !parts.empty() && parts.front().ends_with("/kubelet");
  for (const Definition& variable : unit.variables.all()) {
    const std::string place = fmt::format("{}:{}: {}", variable.file, variable.line, in_quotes(variable.name));
    const bool holds_flags = trim(variable.value).starts_with("--");
    if (!is_among(used, variable.name)) {
      const auto meant = std::ranges::find_if(used, [&](const std::string& name) {
        return holds_flags && unit.variables.value_of(name).empty() && is_slip_for(variable.name, name);
      });
      if (meant != used.end())
        unit.warnings.push_back(
            {kKubeletIgnoresKey,
             fmt::format("{}: ExecStart= does not use it, so its flags are lost; write {}", place, *meant)});
    } else if (variable.has_comment) {
      unit.warnings.push_back(
          {kKubeletWillNotStart,
           place + ": systemd keeps the # and what follows it in the value; put the comment on a line of its own"});
    } else if (has_no_wrapper && holds_flags && has_part(trim(variable.value), " --") &&
               is_among(parts, "${" + variable.name + "}")) {
      unit.warnings.push_back(
          {kKubeletIgnoresKey,
           fmt::format("{0}: ExecStart: ${{{1}}} is one word, so its later flags are lost; write ${1}", start.place(),
                       variable.name)});
    }
  }
}

}  // namespace

std::optional<std::string> ServiceUnit::unexpanded_in(std::string_view text) const {
  for (const std::string& part : unexpanded) {
    if (has_part(text, part)) return part;
  }
  return std::nullopt;
}

Result<ServiceUnit> read_service_unit(ConfigFiles& files, const std::string& name) {
  ServiceUnit unit;
  Directives directives;
  const std::vector<std::string> paths = TRY(find_unit_files(files, name));
  const std::string unit_path =
      !paths.empty() && file_name_of(paths.front()) == name ? paths.front() : path_from(kUnitFolders[0], name);
  for (const std::string& path : paths) {
    const std::optional<TextFile> file = TRY(files.read_maskable(path, TrailingBlanks::kKeep));
    if (!file) continue;
    if (file->text.empty() && file_name_of(path) == name) return unit;  // masked
    unit.files.push_back(path);
    read_directives(files, *file, unit_path, directives, unit);
  }

  // EnvironmentFile= overrides Environment=, whichever comes first in the unit.
  for (const Directive& directive : directives["Environment"]) set_environment(directive, unit);
  TRY(read_environment_files(files, directives["EnvironmentFile"], unit));
  for (const Directive& directive : directives["WorkingDirectory"]) {
    unit.working_directory = path_from("/", directive.text.substr(directive.text.starts_with('-') ? 1 : 0));
  }
  unit.may_make_files =
      std::ranges::any_of(std::array{"ExecStartPre", "ConfigurationDirectory", "RuntimeDirectory", "StateDirectory"},
                          [&](const char* name) { return !directives[name].empty(); });
  const std::vector<Directive>& starts = directives["ExecStart"];
  const std::vector<Directive>& types = directives["Type"];
  if (starts.size() > 1 && (types.empty() || types.back().text != "oneshot")) {
    unit.warnings.push_back(
        {kKubeletWillNotStart,
         starts[1].place() + ": systemd refuses a service with a second ExecStart=; put an empty ExecStart= above it"});
  }
  if (!starts.empty()) {
    unit.command = TRY(command_of(starts.back(), unit));
    warn_of_variables(starts.back(), unit);
  }
  for (const Directive& directive : directives["ExecStartPre"])
    unit.start_pre.push_back(TRY(command_of(directive, unit)));
  return unit;
}

std::vector<CommandWord> option_values(const std::vector<CommandWord>& command,
                                       std::initializer_list<std::string_view> names) {
  std::vector<CommandWord> values;
  for (std::size_t i = 0; i < command.size(); ++i) {
    const std::string& word = command[i].text;
    const std::size_t equals = word.find('=');
    if (!is_among(names, word.substr(0, equals))) continue;
    if (equals != std::string::npos) {
      values.push_back({word.substr(equals + 1), command[i].file});
    } else if (i + 1 < command.size()) {
      values.push_back(command[++i]);
    }
  }
  return values;
}

}  // namespace coreward
