#include "agent/inputs/node/tuned_profile.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include <fmt/core.h>

#include "agent/inputs/formats/read_ini.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::size_t kMostProfiles = 256;
constexpr const char* kTunedMainFile = "/etc/tuned/tuned-main.conf";
// In TuneD's order of preference. From 2.23 profiles have a folder of their own.
constexpr std::array kProfileFolders{"/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned"};
// Debian's TuneD is patched to use the second path.
constexpr std::array kIrqbalanceSettingsFiles{"/etc/sysconfig/irqbalance", "/etc/default/irqbalance"};

constexpr std::array kIsolatingProfiles{"cpu-partitioning*", "realtime*", "microshift-baseline",
                                        "openshift-node-performance*"};
// Stands in for an isolating profile whose file is not on the host, as when TuneD runs in a container.
constexpr std::string_view kIsolatingProfile = R"(
[scheduler]
isolated_cores=${isolated_cores}
[irqbalance]
banned_cpus=${isolated_cores}
[sysfs]
/sys/devices/virtual/workqueue/cpumask=${not_isolated_cpumask}
[sysctl]
vm.stat_interval=10
kernel.timer_migration=0
)";

struct PluginOption {
  std::string_view plugin;
  const char* pattern;
  QuietItem item;
  const char* unless_off = "";  // an option that is on by default
};

// https://github.com/redhat-performance/tuned/tree/master/tuned/plugins
constexpr std::array<PluginOption, 14> kPluginOptions{{
    {"scheduler", "isolated_cores", QuietItem::kInterrupts, "irq_process"},
    {"scheduler", "isolated_cores", QuietItem::kKernelThreads, "kthread_process"},
    {"irq", "affinity", QuietItem::kInterrupts},
    {"irqbalance", "banned_cpus", QuietItem::kInterrupts},
    {"sysctl", "kernel.watchdog_cpumask", QuietItem::kWatchdog},
    {"sysctl", "vm.stat_interval", QuietItem::kVmstat},
    {"sysctl", "kernel.timer_migration", QuietItem::kTimers},
    {"sysctl", "net.ipv[46].neigh.default.interval_probe_time_ms", QuietItem::kNeighbourProbes},
    {"sysfs", "/sys/devices/*/workqueue/cpumask", QuietItem::kWorkqueues},
    {"sysfs", "/sys/*/rps_cpus", QuietItem::kRps},
    {"sysfs", "/sys/*/cpu*/pm_qos_resume_latency_us", QuietItem::kLatency},
    {"sysfs", "/sys/*/scaling_governor", QuietItem::kGovernor},
    {"cpu", "pm_qos_resume_latency_us", QuietItem::kLatency},
    {"cpu", "governor", QuietItem::kGovernor},
}};

// A function such as ${f:virt_check:one:other} chooses among profiles, so each name in it counts.
std::vector<std::string> names_in(std::string_view list) {
  const std::vector<std::string_view> names = words(list, ",;:{}\"'");
  return {names.begin(), names.end()};
}

// TuneD accepts fewer spellings of "true" in a section's own keys than in a plugin's options.
bool is_yes_for_section(std::string_view value) { return value == "true" || value == "True" || value == "1"; }

bool is_yes_for_plugin(std::string_view value) {
  return is_among(std::array{"1", "y", "yes", "t", "true"}, lower_case(value));
}

bool is_blank_value(std::string_view value) { return trim(value).empty() || value == "\"\""; }

// The keys of the sysfs plugin are paths, and patterns themselves.
bool names_option(const std::string& key, const PluginOption& option) {
  return fits_glob(key.starts_with('/') ? path_from("/", key) : key, option.pattern) ||
         (option.item == QuietItem::kWorkqueues && key.ends_with("/workqueue/cpumask") &&
          fits_glob("/sys/devices/virtual/workqueue/cpumask", key.c_str()));
}

class MergedProfile {
 public:
  MergedProfile(ConfigFiles& files, std::vector<std::string> folders) : files_(files), folders_(std::move(folders)) {}

  // NOLINTNEXTLINE(misc-no-recursion): it ends at kMostProfiles.
  Result<void> load(std::string_view list) {
    for (std::string name : names_in(list)) {
      if (++names_tried_ > kMostProfiles) {
        return bad_input(
            fmt::format("TuneD's active profile and those that it includes name more than {} profiles", kMostProfiles));
      }
      // A dash marks a profile that need not exist.
      if (name.starts_with('-')) name.erase(0, 1);
      const std::optional<std::string> text = TRY(next_file_of(file_name_of(name)));
      if (!text) continue;
      const IniFile file = read_ini(*text);
      TRY(load(file.value_or("main", "include", file.value_or("", "include", ""))));
      for (const auto& [heading, section] : file.sections) merge(heading, section);
    }
    return {};
  }

  Result<std::set<QuietItem>> items() {
    TRY(define_variables());
    std::set<QuietItem> items;
    for (const auto& [heading, section] : sections_) {
      if (!is_yes_for_section(section.value_or("enabled", ""))) continue;
      for (const PluginOption& option : kPluginOptions) {
        if (sets(section, option)) items.insert(option.item);
      }
    }
    return items;
  }

 private:
  // A profile may include its own name, and then gets the file of the next folder.
  Result<std::optional<std::string>> next_file_of(const std::string& name) {
    for (const std::string& folder : folders_) {
      const std::string path = fmt::format("{}/{}/tuned.conf", folder, name);
      if (loaded_.contains(path)) continue;
      const std::optional<TextFile> file = TRY(files_.read_if_present(path));
      if (!file) continue;
      loaded_.insert(path);
      if (folder.starts_with("/usr/lib/")) packaged_.insert(name);
      return file->text;
    }
    const bool isolates =
        std::ranges::any_of(kIsolatingProfiles, [&](const char* pattern) { return fits_glob(name, pattern); });
    if (!isolates || !packaged_.insert(name).second) return std::nullopt;
    return std::string(kIsolatingProfile);
  }

  void merge(const std::string& heading, const IniSection& later) {
    const std::string type = later.value_or("type", heading);
    IniSection& merged = type == "variables" ? definitions_ : sections_[heading];
    if (is_yes_for_section(later.value_or("replace", ""))) merged = {};
    if (type != "variables") {
      // These two are not inherited: a section that repeats a disabled one turns it on again.
      merged.set("type", type);
      merged.set("enabled", "true");
      // A dropped switch has its default again, and any other dropped option sets nothing.
      for (const std::string& key : names_in(later.value_or("drop", ""))) merged.set(key, is_switch(key) ? "true" : "");
    }
    for (const auto& [key, value, line] : later.entries()) merged.set(key, value);
  }

  static bool is_switch(std::string_view key) { return key.ends_with("_process"); }

  Result<void> define_variables() {
    for (const auto& [name, value, line] : definitions_.entries()) {
      if (name != "include") {
        define(name, value);
      } else if (const std::optional<TextFile> file = TRY(files_.read_if_present(path_from("/", value)))) {
        const IniFile included = read_ini(file->text);
        for (const auto& [heading, section] : included.sections) {
          for (const IniSection::Entry& entry : section.entries()) define(entry.key, entry.value);
        }
      }
    }
    return {};
  }

  // The value is cut, so that a long one costs little however often it is used.
  void define(const std::string& name, const std::string& value) {
    variables_.set(name, expanded(value).substr(0, 64));
  }

  // Only whether a value is empty or says yes matters, so a variable is looked up only where it is the whole value.
  std::string expanded(const std::string& value) const {
    if (!value.starts_with("${") || !value.ends_with('}')) return value;
    return variables_.value_or(value.substr(2, value.size() - 3), value);
  }

  bool sets(const IniSection& section, const PluginOption& option) {
    const std::string type = section.value_or("type", "");
    // A snapshot from 0.2.0 has the keys alone, with no headings and no values.
    const bool is_key_alone = type.empty();
    if (!is_key_alone && type != option.plugin) return false;
    const bool has_value = std::ranges::any_of(section.entries(), [&](const auto& entry) {
      return names_option(entry.key, option) && (is_key_alone || !is_blank_value(expanded(entry.value)));
    });
    if (!has_value) return false;
    // That plugin only edits irqbalance's file, and does not create it.
    if (type == "irqbalance")
      return std::ranges::any_of(kIrqbalanceSettingsFiles, [&](const char* path) { return files_.exists(path); });
    const std::string state =
        *option.unless_off == '\0' ? "true" : expanded(section.value_or(option.unless_off, "true"));
    return is_yes_for_plugin(state) || has_part(state, "${");
  }

  ConfigFiles& files_;
  const std::vector<std::string> folders_;
  std::set<std::string> loaded_;    // paths
  std::set<std::string> packaged_;  // the names whose packaged file, or its stand-in, is loaded
  std::size_t names_tried_ = 0;
  std::map<std::string, IniSection> sections_;
  IniSection definitions_;
  IniSection variables_;
};

Result<std::vector<std::string>> profile_folders(ConfigFiles& files) {
  const std::optional<TextFile> file = TRY(files.read_if_present(kTunedMainFile));
  std::vector<std::string> folders = names_in(read_ini(file ? file->text : "").value_or("", "profile_dirs", ""));
  if (folders.empty()) return std::vector<std::string>(kProfileFolders.begin(), kProfileFolders.end());
  for (std::string& folder : folders) folder = path_from("/", folder);
  std::ranges::reverse(folders);
  return folders;
}

// A site may keep anything in a variable, so a value stays only where it cannot be a secret.
std::string redact_value(const std::string& value) {
  if (is_blank_value(value)) return "";
  if (is_yes_for_plugin(value)) return "true";
  if (!has_part(value, "${")) return "something";
  const bool is_reference =
      value.starts_with("${") && value.ends_with('}') && value.find_first_of(": ") == std::string::npos;
  return is_reference ? value : "${f:something}";
}

}  // namespace

Result<std::set<QuietItem>> items_set_by_profiles(ConfigFiles& files, std::string_view names) {
  if (names.empty()) return std::set<QuietItem>();
  MergedProfile profile(files, TRY(profile_folders(files)));
  TRY(profile.load(names));
  return profile.items();
}

std::set<QuietItem> items_set_by_isolating_profiles() {
  return {QuietItem::kInterrupts, QuietItem::kWorkqueues, QuietItem::kKernelThreads, QuietItem::kVmstat,
          QuietItem::kTimers};
}

std::optional<std::string> redact_tuned_file(const std::string& path, std::string_view text) {
  if (is_among(kIrqbalanceSettingsFiles, path)) return "";
  const bool is_profile = path.ends_with("/tuned.conf");
  if (!is_profile && !(is_within(path, "/etc/tuned") && path.ends_with(".conf"))) return std::nullopt;
  constexpr std::array kKeptWhole{"include", "type", "enabled", "replace", "drop", "profile_dirs"};
  std::string kept;
  const IniFile file = read_ini(text);
  for (const auto& [heading, section] : file.sections) {
    if (!heading.empty()) kept += fmt::format("[{}]\n", heading);
    const bool has_variables = is_profile ? section.value_or("type", heading) == "variables" : path != kTunedMainFile;
    for (const auto& entry : section.entries()) {
      const std::string& key = entry.key;
      const bool is_option = std::ranges::any_of(kPluginOptions, [&](const PluginOption& option) {
        return names_option(key, option) || key == option.unless_off;
      });
      if (is_among(kKeptWhole, key)) {
        kept += fmt::format("{}={}\n", key, entry.value);
      } else if (is_option || has_variables) {
        kept += fmt::format("{}={}\n", key, redact_value(entry.value));
      }
    }
  }
  return kept;
}

}  // namespace coreward
