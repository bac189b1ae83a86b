#include "agent/diagnose/facts/boot_facts.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "agent/inputs/formats/environment.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/state/migration_file.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::array<std::string_view, 8> kCpuArguments{"isolcpus",    "nohz_full", "rcu_nocbs", "irqaffinity",
                                                        "clocksource", "tsc",       "notsc",     "nohz"};
constexpr std::array<std::string_view, 3> kKernelOptions{"CONFIG_NO_HZ_FULL", "CONFIG_CPU_ISOLATION",
                                                         "CONFIG_RCU_NOCB_CPU"};
constexpr std::string_view kKernelConfigPrefix = "/boot/config-";
constexpr const char* kClockFolder = "/sys/devices/system/clocksource/clocksource0";
constexpr const char* kGrubDefaults = "/etc/default/grub";
constexpr const char* kGrubDropIns = "/etc/default/grub.d";
constexpr const char* kTunedBootFile = "/etc/tuned/bootcmdline";
// These hold a bare command line, and the others hold variables of a shell.
constexpr std::array<const char*, 2> kCommandLineFiles{"/etc/kernel/cmdline", kGrubbyFile};
constexpr std::array<const char*, 3> kCommandLineVariables{"GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT",
                                                           "TUNED_BOOT_CMDLINE"};

// Whether `word` is the part of a list that a space has cut off.
bool continues_list(const BootArgument& argument, std::string_view word) {
  if (!argument.value && word.starts_with('=')) return true;
  if (word.find_first_not_of("0123456789,-") != std::string_view::npos) return false;
  const bool is_runlevel = word.size() == 1 && word >= "1" && word <= "5";
  return !is_runlevel || has_part(",-=", argument.text.back());
}

std::string without_comment_lines(std::string_view text) {
  std::string kept;
  for (const std::string_view line : split(text, '\n')) {
    if (!trim(line).starts_with('#')) kept.append(line).append(" ");
  }
  return kept;
}

struct BootVariable {
  std::string name;
  std::vector<std::string> words;  // arguments about CPUs, and "$NAME" for the value of a variable
};

// `word` with the values of the variables that it names, as far as those are known.
std::string with_values(std::string word, const std::map<std::string, std::string>& values) {
  for (const std::string& name : variables_named_in(word)) {
    const auto value = values.find(name);
    for (const std::string& mention : {"${" + name + "}", "$" + name}) {
      if (const std::size_t at = word.find(mention); at != std::string::npos && value != values.end())
        word.replace(at, mention.size(), value->second);
    }
  }
  return word;
}

// The words of a value that are about CPUs, or that stand for another variable's.
Result<std::vector<std::string>> boot_words_in(const Definition& definition,
                                               const std::map<std::string, std::string>& values) {
  std::vector<std::string> kept;
  for (std::string_view raw : words(definition.value, "\"'")) {
    // As in "${NAME:+$NAME }isolcpus=2".
    if (raw.starts_with('}')) raw.remove_prefix(1);
    if (const std::vector<std::string> names = variables_named_in(raw); raw.starts_with('$') && !names.empty()) {
      kept.push_back("$" + names.front());
    } else if (!cpu_arguments_in(raw).empty()) {
      kept.push_back(with_values(std::string(raw), values));
      if (kept.back().find_first_of("$`\\ ") != std::string::npos)
        return system_failure(
            fmt::format("{}:{}: only a shell can tell that argument", definition.file, definition.line));
    }
  }
  return kept;
}

// Only a shell could tell what a condition gives, so what depends on one is left out.
Result<std::vector<BootVariable>> boot_variables_in(const std::string& path, const std::string& text) {
  const std::vector<std::string_view> lines = split(text, '\n');
  std::string assignments;
  std::set<std::size_t> appending;  // the lines that had "NAME+=" in place of "NAME="
  std::vector<int> depths{0};       // of conditions, before each line
  for (const std::string_view line : lines) {
    const std::vector<std::string_view> all = words(trim(line).starts_with('#') ? "" : line, ";");
    const bool opens = !all.empty() && (all.front() == "if" || all.front() == "case");
    const bool closes = !all.empty() && (all.back() == "fi" || all.back() == "esac");
    const std::size_t equals = line.find('=');
    if (equals != std::string_view::npos && line.substr(0, equals).ends_with('+')) {
      appending.insert(depths.size());
      assignments.append(line.substr(0, equals - 1)).append(line.substr(equals)).append("\n");
    } else {
      assignments.append(line).append("\n");
    }
    depths.push_back(depths.back() + (opens ? 1 : 0) - (closes ? 1 : 0));
  }
  std::vector<BootVariable> variables;
  std::map<std::string, std::string> values;
  for (const Definition& definition : TRY(parse_assignments({.path = path, .text = assignments}))) {
    if (depths[definition.line - 1] > 0) continue;
    BootVariable variable{.name = definition.name, .words = TRY(boot_words_in(definition, values))};
    if (appending.contains(definition.line)) variable.words.insert(variable.words.begin(), "$" + definition.name);
    values[definition.name] = trim(definition.value);
    variables.push_back(std::move(variable));
  }
  return variables;
}

bool is_written_since_boot(const Root& root, const std::string& path, std::string_view text) {
  if (has_part(text, kWrittenSinceBoot)) return true;
  const Result<std::chrono::system_clock::time_point> modified = root.modified(path);
  const std::optional<std::uint64_t> boot = number_after(root.attribute("/proc/stat").value_or(""), "btime");
  return modified && boot && std::chrono::system_clock::to_time_t(*modified) >= static_cast<std::time_t>(*boot);
}

class WrittenArguments {
 public:
  explicit WrittenArguments(const Root& root) : root_(root) {}

  Result<std::vector<WrittenArgument>> read() && {
    TRY(read_variables(kGrubDefaults));
    for (const DirectoryEntry& entry : TRY(root_.list_if_present(kGrubDropIns))) {
      if (entry.name.ends_with(".cfg") && !entry.name.starts_with('.'))
        TRY(read_variables(fmt::format("{}/{}", kGrubDropIns, entry.name)));
    }
    TRY(read_variables(kTunedBootFile));
    std::vector<WrittenArgument> written;
    for (const char* name : kCommandLineVariables) std::ranges::copy(values_[name], std::back_inserter(written));
    for (const char* path : kCommandLineFiles) {
      const std::string text = TRY(root_.read_if_present(path)).value_or("");
      const bool is_new = is_from_this_setup(path, text);
      for (const BootArgument& argument : cpu_arguments_in(without_comment_lines(text)))
        written.push_back({.text = argument.text, .file = path, .is_from_this_setup = is_new});
    }
    // An argument that was replaced by another of its name was dropped on purpose.
    std::erase_if(dropped_, [&](const WrittenArgument& lost) {
      return std::ranges::any_of(written, [&](const WrittenArgument& kept) {
        return split(kept.text, '=').front() == split(lost.text, '=').front();
      });
    });
    std::ranges::move(dropped_, std::back_inserter(written));
    return written;
  }

 private:
  bool is_from_this_setup(const std::string& path, std::string_view text) const {
    return (path == kGrubDropIn || path == kGrubbyFile) && !text.empty() && is_written_since_boot(root_, path, text);
  }

  Result<void> read_variables(const std::string& path) {
    constexpr std::size_t kMostArguments = 1000;
    const std::string text = TRY(root_.read_if_present(path)).value_or("");
    const bool is_new = is_from_this_setup(path, text);
    for (const BootVariable& variable : TRY(boot_variables_in(path, text))) {
      std::vector<WrittenArgument> value;
      for (const std::string& word : variable.words) {
        if (word.starts_with('$')) {
          std::ranges::copy(values_[word.substr(1)], std::back_inserter(value));
        } else {
          value.push_back({.text = word, .file = path, .is_from_this_setup = is_new});
        }
        if (value.size() + dropped_.size() > kMostArguments)
          return bad_input(fmt::format("{} gives more than {} arguments", printable(path), kMostArguments));
      }
      for (WrittenArgument& earlier : std::exchange(values_[variable.name], value)) {
        if (!is_among(kCommandLineVariables, variable.name) ||
            std::ranges::count(value, earlier.text, &WrittenArgument::text) > 0)
          continue;
        earlier.dropped_by = path;
        dropped_.push_back(std::move(earlier));
      }
    }
    return {};
  }

  const Root& root_;
  std::map<std::string, std::vector<WrittenArgument>> values_;
  std::vector<WrittenArgument> dropped_;
};

// The line of a kernel's configuration that sets the option or says that it is not set, or an empty one.
std::string option_line(std::string_view config, std::string_view option) {
  for (const std::string& line : {fmt::format("{}=y", option), fmt::format("# {} is not set", option)}) {
    if (has_part(config, line)) return line + '\n';
  }
  return "";
}

void read_kernel_options(const Root& root, BootFacts& boot) {
  boot.config_file =
      fmt::format("{}{}", kKernelConfigPrefix, root.attribute("/proc/sys/kernel/osrelease").value_or(""));
  const std::string config = root.read(boot.config_file).value_or("");
  for (const std::string_view option : kKernelOptions) {
    if (const std::string line = option_line(config, option); !line.empty())
      (line.starts_with('#') ? boot.not_built : boot.built).emplace(option);
  }
  // NO_HZ_FULL selects the other two. Without it, a configuration usually does not even mention RCU_NOCB_CPU.
  for (const std::string_view option : kKernelOptions) {
    if (boot.built.contains("CONFIG_NO_HZ_FULL") && !boot.not_built.contains(option)) boot.built.emplace(option);
  }
  if (boot.not_built.contains("CONFIG_NO_HZ_FULL") && !boot.built.contains("CONFIG_RCU_NOCB_CPU"))
    boot.not_built.emplace("CONFIG_RCU_NOCB_CPU");
}

Result<ClockSources> read_clock_sources(const Root& root) {
  const std::string folder = kClockFolder;
  const std::optional<std::string> current = root.attribute(folder + "/current_clocksource");
  if (!current) return system_failure("cannot read " + folder + "/current_clocksource");
  const std::optional<std::string> available = root.attribute(folder + "/available_clocksource");
  if (!available) return system_failure("cannot read " + folder + "/available_clocksource");
  const std::vector<std::string_view> names = words(*available);
  return ClockSources{.current = *current, .available = {names.begin(), names.end()}};
}

}  // namespace

std::string_view intended_argument(std::string_view name) {
  if (const auto* known = std::ranges::find(kCpuArguments, name); known != kCpuArguments.end()) return *known;
  // A module's or a program's own argument has a dot, and a short name is a slip away from too many others.
  for (const std::string_view known : kCpuArguments) {
    if (known.size() > 5 && !has_part(name, '.') && is_slip_for(name, known)) return known;
  }
  return "";
}

std::vector<BootArgument> cpu_arguments_in(std::string_view command_line) {
  std::vector<BootArgument> kept;
  bool follows_kept = false;
  for (BootArgument& argument : parse_kernel_command_line(command_line)) {
    if (follows_kept && kept.back().is_for_init == argument.is_for_init && continues_list(kept.back(), argument.text)) {
      kept.back().text += " " + argument.text;
      continue;
    }
    follows_kept = !intended_argument(argument.name).empty();
    if (follows_kept) kept.push_back(std::move(argument));
  }
  return kept;
}

const BootArgument* BootFacts::find(std::string_view name) const {
  if (!arguments || !*arguments) return nullptr;
  const auto found = std::find_if((*arguments)->rbegin(), (*arguments)->rend(),
                                  [&](const BootArgument& one) { return one.name == name && !one.is_for_init; });
  return found == (*arguments)->rend() ? nullptr : &*found;
}

BootFacts read_boot_facts(const Root& root, const Machine& machine, bool has_pinned_cpus) {
  BootFacts boot;
  const Result<std::optional<std::string>> command_line = root.read_if_present("/proc/cmdline");
  if (!command_line) boot.arguments = system_failure("cannot read /proc/cmdline");
  if (command_line && *command_line) boot.arguments = cpu_arguments_in(**command_line);
  boot.written = WrittenArguments(root).read();

  if (std::ranges::any_of(std::array{"isolcpus", "nohz_full", "rcu_nocbs", "irqaffinity"},
                          [&](const char* name) { return boot.find(name) != nullptr; })) {
    const CpuSet possible = root.read("/sys/devices/system/cpu/possible").and_then(CpuSet::parse).value_or(CpuSet());
    boot.last_possible_cpu = (possible | machine.present).highest();
    boot.has_nohz_full_file = !machine.nohz_full.empty() || root.attribute("/sys/devices/system/cpu/nohz_full");
    read_kernel_options(root, boot);
  }
  if (boot.find("irqaffinity") != nullptr) {
    boot.default_irq_affinity = root.read("/proc/irq/default_smp_affinity").and_then(CpuSet::parse_mask);
    if (!boot.default_irq_affinity)
      boot.default_irq_affinity = system_failure("cannot read /proc/irq/default_smp_affinity");
  }
  if (!machine.nohz_full.empty() || boot.find("clocksource") != nullptr || boot.find("tsc") != nullptr ||
      (has_pinned_cpus && root.exists(kClockFolder)))
    boot.clock = read_clock_sources(root);
  return boot;
}

std::optional<std::string> redact_boot_file(const std::string& path, const std::string& text) {
  std::string kept;
  if (path.starts_with(kKernelConfigPrefix)) {
    for (const std::string_view option : kKernelOptions) kept += option_line(text, option);
  } else if (is_among(kCommandLineFiles, path)) {
    for (const BootArgument& argument : cpu_arguments_in(without_comment_lines(text))) kept += argument.text + '\n';
  } else if (path == kGrubDefaults || path == kTunedBootFile ||
             (is_within(path, kGrubDropIns) && path.ends_with(".cfg"))) {
    const Result<std::vector<BootVariable>> variables = boot_variables_in(path, text);
    if (!variables) return "UNCLOSED=\"\n";
    for (const BootVariable& variable : *variables) {
      // Only the command lines' own variables may refer to others here, since a password can start with "$".
      const auto is_argument = [](const std::string& word) { return !word.starts_with('$'); };
      if (is_among(kCommandLineVariables, variable.name) || std::ranges::any_of(variable.words, is_argument))
        kept += fmt::format("{}=\"{}\"\n", variable.name, fmt::join(variable.words, " "));
    }
  } else {
    return std::nullopt;
  }
  return kept;
}

}  // namespace coreward
