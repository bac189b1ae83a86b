#include "agent/migrate/file_changes.h"

#include <fmt/format.h>

#include "agent/config/own_config.h"
#include "agent/kubelet/kubelet_config.h"
#include "agent/kubelet/setting_names.h"
#include "agent/migrate/set_keys.h"

namespace coreward {
namespace {

// By key, as TOML has them.
std::map<std::string, std::string> migrated_values(const OwnSettings& own) {
  std::map<std::string, std::string> values{{"pods.placement", fmt::format("{}", own.pods.places())},
                                            {"isolated.exclusive", fmt::format("{}", own.isolated.is_exclusive())},
                                            {"isolated.offer", fmt::format("{}", own.isolated.offers())}};
  if (own.reserved_cpus) values["cpus.reserved"] = fmt::format("\"{}\"", own.reserved_cpus->value.str());
  if (!own.pods.places()) return values;
  if (own.pods.align) values["pods.align"] = fmt::format("\"{}\"", spelling_of(kAlignmentNames, own.pods.align->value));
  if (own.pods.options) values["pods.options"] = KeyValues(cpu_option_names(own.pods.options->value)).dump();
  return values;
}

std::vector<TextFile> other_own_files(const Config& config) {
  std::vector<TextFile> others = config.own_files;
  std::erase_if(others, [](const TextFile& file) { return file.path == kMigrationToml; });
  return others;
}

Result<void> check_has_only_our_keys(const OwnSettings& own) {
  constexpr std::array kOurKeys{"cpus.reserved", "isolated.exclusive", "isolated.offer",
                                "pods.align",    "pods.options",       "pods.placement"};
  for (const ConfigEntry& entry : describe_own_settings(own)) {
    if (entry.origin.starts_with(std::string(kMigrationToml) + ":") && !is_among(kOurKeys, entry.key))
      return bad_input(entry.origin + ": a migration writes this file anew; move that key to another one");
  }
  return {};
}

Result<Config> load_with(const Node& node, ConfigOverrides overrides, const FileChange& change) {
  overrides.drafts[change.path] = change.later;
  return load_config(node.root, overrides);
}

Failure overridden(const std::string& origin, const std::string& path) {
  return bad_input(fmt::format("{} overrides {}; remove that setting", origin, printable(path)));
}

// `inherited` are the options that the kubelet's other files turn on.
KeyValues kubelet_keys(const KubeletSettings& now, const KubeletSettings& wanted, const CpuOptions& inherited) {
  KeyValues keys = KeyValues::object();
  if (now.static_policy != wanted.static_policy)
    keys["cpuManagerPolicy"] = spelling_of(kCpuPolicyNames, wanted.static_policy.value);
  if (now.static_policy != wanted.static_policy || now.cpu_options != wanted.cpu_options) {
    KeyValues& options = keys["cpuManagerPolicyOptions"];
    for (const std::string_view name : cpu_option_names(inherited)) options[std::string(name)] = "false";
    for (const std::string_view name : cpu_option_names(wanted.cpu_options.value)) options[std::string(name)] = "true";
  }
  // Each of the other options is an alpha one in some kubelet that we support.
  CpuOptions gated = wanted.cpu_options.value;
  gated.full_pcpus_only = false;
  if (gated != CpuOptions() && keys.contains("cpuManagerPolicyOptions"))
    keys["featureGates"]["CPUManagerPolicyAlphaOptions"] = true;
  if (now.reserved_cpus != wanted.reserved_cpus) keys["reservedSystemCPUs"] = wanted.reserved_cpus->value.str();
  return keys;
}

Result<void> check_flags(const Config& config, const KeyValues& keys) {
  constexpr Spellings<const char*, 3> kFlags{{{"--cpu-manager-policy", "cpuManagerPolicy"},
                                              {"--cpu-manager-policy-options", "cpuManagerPolicyOptions"},
                                              {"--reserved-cpus", "reservedSystemCPUs"}}};
  for (const KubeletFlag& flag : config.kubelet_flags) {
    if (const Result<const char*> key = value_spelled(kFlags, flag.name); key && keys.contains(*key)) {
      return bad_input(fmt::format("{} overrides the kubelet's files; move it into them as {}, and restart the kubelet",
                                   flag.origin, *key));
    }
  }
  return {};
}

}  // namespace

IsolatedSettings isolated_settings_under_placement(const Config& config) {
  if (config.settings.own.pods.places()) return config.settings.own.isolated;
  std::vector<TextFile> files = other_own_files(config);
  files.push_back({kMigrationToml, "pods.placement = true\n"});
  return parse_own_settings(files).value_or(config.settings.own).isolated;
}

std::string changed_kubelet_keys(const KubeletSettings& now, const KubeletSettings& wanted) {
  const KeyValues keys = kubelet_keys(now, wanted, {});
  std::vector<std::string> parts;
  for (const auto& [key, value] : keys.items()) {
    if (!value.is_null() || now.cpu_options != wanted.cpu_options) parts.push_back(key + ": " + value.dump());
  }
  return comma_separated(parts);
}

Result<FileChange> toml_change(const Node& node, const ConfigOverrides& overrides, const OwnSettings& wanted) {
  FileChange change{.path = kMigrationToml};
  change.earlier = TRY(node.root.read_if_present(change.path));
  TRY(check_has_only_our_keys(node.config.settings.own));
  // The other files may be valid only together with ours, as when they turn on isolated.offer.
  const Result<OwnSettings> base = parse_own_settings(other_own_files(node.config));
  std::map<std::string, std::string> without = migrated_values(base.value_or(OwnSettings()));
  const std::map<std::string, std::string> values = migrated_values(wanted);
  std::string lines;
  for (const auto& [key, value] : values) {
    if (!base || without[key] != value) lines += fmt::format("{} = {}\n", key, value);
  }
  if (!lines.empty()) change.later = "# From `coreward migrate`, which writes this file anew each time.\n" + lines;
  if (overrides.config) return change;

  const OwnSettings result = TRY(load_with(node, overrides, change)).settings.own;
  std::map<std::string, std::string> actual = migrated_values(result);
  for (const ConfigEntry& entry : describe_own_settings(result)) {
    if (values.contains(entry.key) && values.at(entry.key) != actual[entry.key])
      return overridden(entry.origin, change.path);
  }
  return change;
}

Result<FileChange> kubelet_file_change(const Node& node, const ConfigOverrides& overrides,
                                       const KubeletSettings& wanted) {
  const Config& config = node.config;
  const KubeletSettings& now = *config.settings.kubelet;
  FileChange change{.path = config.editable_kubelet_file.value_or("the kubelet's file")};
  if (now == wanted) return change;
  TRY(check_flags(config, kubelet_keys(now, wanted, {})));
  if (change.path.empty()) {
    return bad_input(fmt::format("this kubelet's settings are in no file that coreward can change; give it {} yourself",
                                 changed_kubelet_keys(now, wanted)));
  }
  if (config.is_saved) return FileChange{.path = change.path, .later = changed_kubelet_keys(now, wanted)};

  change.earlier = TRY(node.root.read_if_present(change.path));
  const bool is_drop_in = file_name_of(change.path) == kDropInName;
  const auto settings_with = [&](const CpuOptions& inherited) -> Result<KubeletSettings> {
    constexpr const char* kEmptyDropIn = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
    change.later = TRY(set_keys({change.path, change.earlier.value_or(kEmptyDropIn)},
                                kubelet_keys(now, wanted, inherited), is_drop_in));
    return TRY(load_with(node, overrides, change)).settings.kubelet.value_or(KubeletSettings());
  };
  KubeletSettings result = TRY(settings_with({}));
  if (wanted.static_policy.value && result.cpu_options != wanted.cpu_options)
    result = TRY(settings_with(CpuOptions(result.cpu_options.value)));
  if (result.static_policy != wanted.static_policy) return overridden(result.static_policy.origin, change.path);
  if (result.cpu_options != wanted.cpu_options) return overridden(result.cpu_options.origin, change.path);
  if (result.reserved_cpus && result.reserved_cpus != wanted.reserved_cpus)
    return overridden(result.reserved_cpus->origin, change.path);
  if (result != wanted)
    return bad_input(printable(change.path) +
                     " would change the kubelet's other settings too; check it with `coreward render kubelet`");
  return change;
}

}  // namespace coreward
