#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include <fmt/core.h>

#include "agent/commands/init/other_tools.h"
#include "agent/inputs/formats/read_ini.h"
#include "agent/inputs/formats/slips.h"
#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

struct IniEntry {
  std::string section;
  std::string key;
  std::string value;
  std::string origin;
};

constexpr const char* kIndentContinues =
    "TuneD takes an indented line for more of the value above it; remove the indent";

Result<std::vector<IniEntry>> entries_of(const TextFile& file) {
  constexpr std::size_t kMostEntries = 10'000;
  const IniFile ini = read_ini(file.text);
  if (const std::optional<IniFile::Line>& stray = ini.first_stray_line) {
    return bad_input(fmt::format("{}:{}: {} sets no variable; write it like isolated_cores=2-7", file.name(),
                                 stray->number, in_quotes(stray->text)));
  }
  std::vector<IniEntry> entries;
  for (const auto& [heading, section] : ini.sections) {
    for (const auto& [key, value, line] : section.entries()) {
      const std::string place = fmt::format("{}:{}", file.name(), line);
      if (const std::optional<std::string> pasted = pasted_character_in(key))
        return bad_input(fmt::format("{}: {}: it has {}", place, in_quotes(key), *pasted));
      if (entries.size() == kMostEntries)
        return bad_input(fmt::format("{}: the limit is {} keys; remove some", place, kMostEntries));
      entries.push_back({.section = heading.substr(0, 100),
                         .key = key,
                         .value = value,
                         .origin = fmt::format("{}: {}", place, printable(key.substr(0, 100)))});
    }
  }
  return entries;
}

// Despite its name, calc_isolated_cores counts logical CPUs: it leaves out the lowest of each package.
CpuSet all_but_lowest_of_each_package(const Machine& machine, unsigned count) {
  std::map<std::optional<int>, unsigned> seen;
  CpuSet rest;
  for (const Cpu& cpu : machine.cpus) {
    if (++seen[cpu.raw_package_id ? cpu.raw_package_id : cpu.socket] > count) rest.insert(cpu.id);
  }
  return rest;
}

Result<CpuSet> parse_hex(std::string digits) {
  std::erase(digits, ',');
  if (digits.starts_with("0x") || digits.starts_with("0X")) digits.erase(0, 2);
  // The kernel's form has a comma before every eighth digit from the right.
  std::string mask;
  for (std::size_t at = 0; at < digits.size(); ++at) {
    if (at > 0 && (digits.size() - at) % 8 == 0) mask += ',';
    mask += digits[at];
  }
  return CpuSet::parse_mask(mask);
}

// TuneD's list of CPUs. It may leave some out with "^" or "!", and hold masks, each of which ends at ",,".
Result<CpuSet> parse_tuned_cpus(std::string_view list) {
  std::string text(list);
  std::erase_if(text, [](char letter) { return letter == '"' || letter == '\''; });
  CpuSet listed;
  CpuSet left_out;
  const std::vector<std::string_view> parts = split(text, ',');
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::string_view part = trim(parts[i]);
    if (part.starts_with("0x") || part.starts_with("0X")) {
      std::string digits;
      while (i < parts.size() && !trim(parts[i]).empty()) digits += trim(parts[i++]);
      listed |= TRY(parse_hex(digits));
    } else {
      const bool excludes = part.starts_with('^') || part.starts_with('!');
      (excludes ? left_out : listed) |= TRY(CpuSet::parse(part.substr(excludes ? 1 : 0)));
    }
  }
  return listed - left_out;
}

// Expands ${variable} and ${f:function:argument} as TuneD does, with those of its functions that compute CPUs. See
// https://github.com/redhat-performance/tuned/tree/master/tuned/profiles/functions.
class TunedValues {
 public:
  explicit TunedValues(const Machine& machine) : machine_(machine) {}

  // A value can use only the variables that were set before it. One that cannot be expanded fails when it is used.
  void set(const std::string& name, std::string_view value) { variables_.insert_or_assign(name, expand(value)); }

  Result<std::string> expand(std::string_view value) {
    constexpr std::size_t kMostExpandedBytes = std::size_t{1} << 20;
    std::string text;
    std::vector<std::size_t> starts;  // where each "${" that is not yet closed begins
    for (const char next : value) {
      if (next == '{' && text.ends_with('$')) starts.push_back(text.size() - 1);
      if (next != '}' || starts.empty()) {
        text += next;
        continue;
      }
      if (expanded_bytes_ > kMostExpandedBytes)
        return bad_input("with their variables expanded, the values pass the limit of 1MiB; shorten them");
      const std::string result = TRY(evaluate(std::string_view(text).substr(starts.back() + 2)));
      expanded_bytes_ += result.size();
      text.replace(starts.back(), std::string::npos, result);
      starts.pop_back();
    }
    if (!starts.empty()) return bad_input(in_quotes(value) + " lacks a closing brace; add it");
    return text;
  }

  bool has(const std::string& name) const { return variables_.contains(name); }
  bool is_used(const std::string& name) const { return used_.contains(name); }
  bool has_counted_cpus() const { return has_counted_cpus_; }

 private:
  Result<std::string> evaluate(std::string_view reference) {
    if (reference.starts_with("f:")) {
      reference.remove_prefix(2);
      const std::string_view function = reference.substr(0, reference.find(':'));
      return call(function, std::string(reference.substr(std::min(reference.size(), function.size() + 1))));
    }
    const auto variable = variables_.find(std::string(reference));
    if (variable == variables_.end())
      return bad_input(
          fmt::format("no earlier line sets the variable {}; set it above this one", in_quotes(reference)));
    used_.insert(variable->first);
    return variable->second;
  }

  Result<std::string> call(std::string_view function, std::string arguments) {
    if (function == "calc_isolated_cores") {
      const std::optional<unsigned> count = arguments.empty() ? 1U : parse_integer<unsigned>(arguments);
      if (!count) return bad_input(in_quotes(arguments) + " is no number of CPUs; write ${f:calc_isolated_cores:1}");
      has_counted_cpus_ = true;
      return all_but_lowest_of_each_package(machine_, *count).str();
    }
    if (function == "hex2cpulist") return TRY(parse_hex(std::string(trim(arguments)))).str();
    if (function == "strip") {
      std::erase(arguments, ':');
      return std::string(trim(arguments));
    }
    // Each of the others takes any number of lists.
    std::string lists;
    for (const std::string_view list : split(arguments, ':')) lists.append(list).append(",,");
    const CpuSet cpus = TRY(parse_tuned_cpus(function.starts_with("cpulist") ? lists : ""));
    if (function == "cpulist_pack" || function == "cpulist_unpack") return cpus.str();
    if (function == "cpulist_invert") return (machine_.online - cpus).str();
    if (function == "cpulist_online") return (machine_.online & cpus).str();
    if (function == "cpulist_present") return (machine_.present & cpus).str();
    if (function == "cpulist2hex") return cpus.mask();
    if (function == "cpulist2hex_invert") return (machine_.online - cpus).mask();
    return bad_input(fmt::format("only TuneD can work out its function {}; write the list of CPUs in its place",
                                 in_quotes(function)));
  }

  const Machine& machine_;
  std::map<std::string, Result<std::string>> variables_;
  std::set<std::string> used_;
  std::size_t expanded_bytes_ = 0;
  bool has_counted_cpus_ = false;
};

class TunedReader {
 public:
  explicit TunedReader(const Node& node) : node_(node), machine_(node.machine), values_(node.machine) {}

  Result<Intent> read(const TextFile& file) && {
    const std::vector<IniEntry> entries = TRY(entries_of(file));
    // In a file of variables the sections mean nothing. In a tuned.conf only one holds variables.
    const bool is_profile = std::ranges::any_of(entries, [](const IniEntry& entry) {
      return entry.section == "main" || entry.section == "variables" || entry.section == "scheduler";
    });
    is_realtime_ = file_name_of(file.path).starts_with("realtime");
    for (const IniEntry& entry : entries) {
      if (!is_profile || entry.section.empty() || entry.section == "variables") {
        TRY(entry.key == "include" ? include(entry) : set_variable(entry));
      } else {
        note_plugin_entry(entry);
      }
    }
    TRY(choose_cpus(file));
    if (values_.has("no_balance_cores"))
      intent_.unbalanced = TRY(cpus_in("${no_balance_cores}", origins_.at("no_balance_cores")));
    // The realtime profiles boot with all of isolated_cores in isolcpus=; cpu-partitioning only with no_balance_cores.
    if (is_realtime_) intent_.unbalanced |= intent_.tickless;
    for (const auto& [name, origin] : origins_) {
      if (name != "isolated_cores" && name != "no_balance_cores" && !values_.is_used(name))
        intent_.not_carried_over.push_back(origin + ": coreward has no such setting");
    }
    intent_.not_carried_over.emplace_back(
        "the profile's governor, idle states and other sysctls: keep TuneD's network-latency profile for those. "
        "coreward moves no interrupt while cpu-partitioning is active");
    return std::move(intent_);
  }

 private:
  Result<void> set_variable(const IniEntry& entry) {
    // TuneD's own profiles set a variable to itself, so that a profile that includes them can set it.
    if (entry.value == "${" + entry.key + "}") return {};
    if (has_part(entry.value, " isolated_cores=") || has_part(entry.value, " no_balance_cores="))
      return bad_input(entry.origin + ": " + kIndentContinues);
    values_.set(entry.key, entry.value);
    origins_[entry.key] = entry.origin;
    if (entry.key == "isolated_cores") unread_include_.reset();
    // Only the realtime profiles have this variable.
    if (entry.key == "isolate_managed_irq") is_realtime_ = true;
    return {};
  }

  Result<void> include(const IniEntry& entry) {
    const Result<TextFile> file = blame(entry.origin, ConfigFiles(node_.root).read(entry.value));
    if (!file) {
      unread_include_ = file.error();
      intent_.not_carried_over.push_back(file.error().message);
      return {};
    }
    const std::vector<IniEntry> entries = TRY(entries_of(*file));
    for (const IniEntry& included : entries) TRY(set_variable(included));
    return {};
  }

  void note_plugin_entry(const IniEntry& entry) {
    if (entry.section == "main") {
      if (entry.key == "include" && has_part(entry.value, "realtime")) is_realtime_ = true;
    } else if (entry.section == "scheduler" && entry.key == "isolated_cores") {
      of_scheduler_ = entry;
    } else if (listed_sections_.insert(entry.section).second) {
      intent_.not_carried_over.push_back(fmt::format("{}, and the rest of [{}]: keep a profile of TuneD for those",
                                                     entry.origin, printable(entry.section)));
    }
  }

  Result<CpuSet> cpus_in(std::string_view value, const std::string& origin) {
    return blame(origin, values_.expand(value).and_then([](const std::string& list) -> Result<CpuSet> {
      if (const std::optional<std::string> pasted = pasted_character_in(list)) return bad_input("it has " + *pasted);
      if (has_part(list, '#')) return bad_input("for TuneD a comment starts only after a space; put one before the #");
      if (has_part(list, '=') && has_part(list, ' ')) return bad_input(kIndentContinues);
      return parse_tuned_cpus(list);
    }));
  }

  // TuneD clears the CPUs of isolated_cores in [scheduler]. That key usually just refers to the variable of that name.
  Result<void> choose_cpus(const TextFile& file) {
    const bool has_variable = values_.has("isolated_cores");
    const bool is_the_variable = !of_scheduler_ || of_scheduler_->value == "${isolated_cores}";
    if (is_the_variable && unread_include_) return Failure(*unread_include_);
    if (is_the_variable && !has_variable) {
      return bad_input(file.name() +
                       ": it sets no isolated_cores, and is no PerformanceProfile; give TuneD's "
                       "cpu-partitioning-variables.conf, with a line like isolated_cores=2-7");
    }
    const std::string origin = is_the_variable ? origins_.at("isolated_cores") : of_scheduler_->origin;
    const CpuSet isolated = TRY(cpus_in(is_the_variable ? "${isolated_cores}" : of_scheduler_->value, origin));
    if (const CpuSet absent = isolated - machine_.present; !absent.empty())
      return bad_input(
          fmt::format("{}: this machine has no CPU {}; run this on the node, or with --root on its snapshot", origin,
                      absent.str()));
    const CpuSet rest = machine_.online - isolated - machine_.isolated();
    if (rest.empty() || isolated.empty())
      return bad_input(fmt::format("{}: it leaves {} no CPU; list some of {}", origin,
                                   rest.empty() ? "the host" : "pods", machine_.online.str()));
    intent_.tickless = isolated;
    intent_.reserved = {rest,
                        fmt::format("These are the CPUs that TuneD's isolated_cores, {}, leaves.", isolated.str())};
    // Users of calc_isolated_cores mean whole cores, but the function counts threads, so we add the siblings.
    const CpuSet whole = machine_.whole_cores(rest) - machine_.isolated();
    if (values_.has_counted_cpus() && whole != rest && whole != machine_.online) {
      intent_.reserved->value = whole;
      intent_.reserved->reason +=
          fmt::format(" Their siblings, {}, are added to make whole cores.", (whole - rest).str());
    }
    return {};
  }

  const Node& node_;
  const Machine& machine_;
  TunedValues values_;
  std::map<std::string, std::string> origins_;  // where each variable was set
  std::optional<IniEntry> of_scheduler_;
  std::optional<Error> unread_include_;  // that file may set isolated_cores, unless a later line does
  std::set<std::string> listed_sections_;
  bool is_realtime_ = false;
  Intent intent_{.low_latency = true,
                 .housekeeping_is_reserved =
                     "As under TuneD, the kernel's work goes only to the CPUs that are not in isolated_cores."};
};

}  // namespace

Result<Intent> read_tuned_variables(const TextFile& file, const Node& node) { return TunedReader(node).read(file); }

}  // namespace coreward
