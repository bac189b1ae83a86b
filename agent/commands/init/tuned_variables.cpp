#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include <fmt/core.h>

#include "agent/commands/init/other_tools.h"
#include "agent/commands/init/tuned_values.h"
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

// As Python's configparser reads it for TuneD: an indented line continues a value, and a key that is given again has
// its later value in its earlier place.
Result<std::vector<IniEntry>> read_ini(const TextFile& file) {
  constexpr std::size_t kMostEntries = 10'000;
  std::vector<IniEntry> entries;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  std::string section;
  IniEntry* last = nullptr;  // which an indented line continues
  int number = 0;
  for (const std::string_view whole : split(file.text, '\n')) {
    ++number;
    const std::string_view line = trim(whole.substr(0, whole.find('#')));
    const std::size_t equals = line.find('=');
    const auto place = [&] { return fmt::format("{}:{}", file.name(), number); };
    if (line.empty() || line.starts_with(';')) continue;
    if (line.starts_with('[')) {
      section = line.substr(1, std::min<std::size_t>(line.find(']') - 1, 100));
      last = nullptr;
    } else if (equals != std::string_view::npos) {
      const std::string key(trim(line.substr(0, equals)));
      if (const std::optional<std::string> pasted = pasted_character_in(key))
        return bad_input(fmt::format("{}: {}: it has {}", place(), in_quotes(key), *pasted));
      const std::size_t index = places.try_emplace({section, key}, entries.size()).first->second;
      if (index == kMostEntries)
        return bad_input(fmt::format("{}: the limit is {} keys; remove some", place(), kMostEntries));
      if (index == entries.size()) entries.emplace_back();
      last = &entries[index];
      *last = {.section = section,
               .key = key,
               .value = std::string(trim(line.substr(equals + 1))),
               .origin = fmt::format("{}: {}", place(), printable(key.substr(0, 100)))};
    } else if (last != nullptr && (whole.starts_with(' ') || whole.starts_with('\t'))) {
      last->value.append(" ").append(line);
    } else {
      return bad_input(
          fmt::format("{}: {} sets no variable; write it like isolated_cores=2-7", place(), in_quotes(line)));
    }
  }
  return entries;
}

class TunedReader {
 public:
  explicit TunedReader(const Node& node) : node_(node), machine_(node.machine), values_(node.machine) {}

  Result<Intent> read(const TextFile& file) && {
    const std::vector<IniEntry> entries = TRY(read_ini(file));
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
    TRY(choose_unbalanced());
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
    const std::vector<IniEntry> entries = TRY(read_ini(*file));
    for (const IniEntry& included : entries) TRY(set_variable(included));
    return {};
  }

  void note_plugin_entry(const IniEntry& entry) {
    if (entry.section == "main") {
      if (entry.key == "include" && entry.value.find("realtime") != std::string::npos) is_realtime_ = true;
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
      return parse_tuned_cpus(list);
    }));
  }

  // The scheduler's section says which CPUs TuneD clears, and the variable only feeds it.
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
    // Whoever uses calc_isolated_cores asked for cores, and gets threads only by a fault of that function.
    const CpuSet whole = machine_.whole_cores(rest) - machine_.isolated();
    if (values_.has_counted_cpus() && whole != rest && whole != machine_.online) {
      intent_.reserved->value = whole;
      intent_.reserved->reason +=
          fmt::format(" Their siblings, {}, are added to make whole cores.", (whole - rest).str());
    }
    return {};
  }

  // The realtime profiles boot with all of isolated_cores in isolcpus=, and cpu-partitioning only with these.
  Result<void> choose_unbalanced() {
    if (values_.has("no_balance_cores"))
      intent_.unbalanced = TRY(cpus_in("${no_balance_cores}", origins_.at("no_balance_cores")));
    if (is_realtime_) intent_.unbalanced |= intent_.tickless;
    return {};
  }

  const Node& node_;
  const Machine& machine_;
  TunedValues values_;
  std::map<std::string, std::string> origins_;  // of the variables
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
