#include "agent/commands/migrate/file_changes.h"

#include <algorithm>
#include <functional>

#include <fmt/format.h>

#include "agent/commands/migrate/next_start.h"
#include "agent/commands/migrate/set_keys.h"
#include "agent/inputs/config/own_config.h"
#include "agent/inputs/kubelet/kubelet_config.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "agent/inputs/kubelet/unit_drop_ins.h"
#include "agent/inputs/node/migrated_kubelet.h"
#include "policy/plan/plan_in_force.h"
#include "topology/base/text.h"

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

// Those that do not change are set too, so that they outlast a new main file. `inherited` are the options that the
// kubelet's other files turn on.
KeyValues kubelet_keys(const KubeletSettings& wanted, const CpuOptions& inherited) {
  KeyValues keys = KeyValues::object();
  keys["cpuManagerPolicy"] = spelling_of(kCpuPolicyNames, wanted.static_policy.value);
  KeyValues& options = keys["cpuManagerPolicyOptions"];
  for (const std::string_view name : cpu_option_names(inherited)) options[std::string(name)] = "false";
  for (const std::string_view name : cpu_option_names(wanted.cpu_options.value)) options[std::string(name)] = "true";
  if (std::ranges::any_of(cpu_option_names(wanted.cpu_options.value), was_alpha_cpu_option))
    keys["featureGates"]["CPUManagerPolicyAlphaOptions"] = true;
  if (wanted.reserved_cpus) keys["reservedSystemCPUs"] = wanted.reserved_cpus->value.str();
  // Once there is a drop-in, an empty list in the main file falls back to [pods].
  const auto is_enforced = [](const KubeletReservation& one) { return one.enforcement.value != Enforcement::kNone; };
  if (!wanted.enforce_pods.value && !is_enforced(wanted.kube_reserved) && !is_enforced(wanted.system_reserved))
    keys["enforceNodeAllocatable"] = wanted.cgroups_per_qos.value ? KeyValues::array({"none"}) : KeyValues::array();
  return keys;
}

// Such as `cpuManagerPolicy: "none", reservedSystemCPUs: "0-1"`.
std::string describe_keys(const KubeletSettings& now, const KubeletSettings& wanted, const KeyValues& keys) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : keys.items()) {
    if (!value.is_null() || now.cpu_options != wanted.cpu_options) parts.push_back(key + ": " + value.dump());
  }
  return comma_separated(parts);
}

// Those in which `wanted` differs from the kubelet's other files, which give `base`. Placement needs the CPU policy to
// outlast a new main file too.
KeyValues setup_keys(const KubeletSettings& base, const KubeletSettings& wanted, bool places,
                     const CpuOptions& inherited) {
  KeyValues keys = kubelet_keys(wanted, inherited);
  if (!places && base.static_policy == wanted.static_policy && base.cpu_options == wanted.cpu_options) {
    for (const char* key : {"cpuManagerPolicy", "cpuManagerPolicyOptions", "featureGates"}) keys.erase(key);
    if (base.reserved_cpus == wanted.reserved_cpus) keys.erase("reservedSystemCPUs");
  }
  for (const ReservationNames& names : kReservationNames) {
    const KubeletReservation& from = base.*names.member;
    const KubeletReservation& to = wanted.*names.member;
    for (const auto& [resource, member] : kKubeletAmountNames) {
      if (const MaybeSetting<Quantity>& amount = to.amounts.*member; amount && from.amounts != to.amounts)
        keys[std::string(names.amounts)][std::string(resource)] = amount->value.str();
    }
    if (from.cgroup && !to.cgroup) keys[std::string(names.cgroup)] = "";
    if (from.enforcement != to.enforcement) keys["enforceNodeAllocatable"] = enforced_names(wanted);
  }
  return keys;
}

Result<void> check_flags(const Config& config, const KubeletSettings& wanted) {
  const KubeletSettings& now = *config.settings.kubelet;
  const KubeletReservation& kube = now.kube_reserved;
  const KubeletReservation& system = now.system_reserved;
  const bool changes_policy = now.static_policy != wanted.static_policy;
  for (const KubeletFlag& flag : config.kubelet_flags) {
    const char* key = nullptr;
    if (flag.name == "--cpu-manager-policy" && changes_policy) key = "cpuManagerPolicy";
    if (flag.name == "--cpu-manager-policy-options" && (changes_policy || now.cpu_options != wanted.cpu_options))
      key = "cpuManagerPolicyOptions";
    if (flag.name == "--reserved-cpus" && now.reserved_cpus != wanted.reserved_cpus) key = "reservedSystemCPUs";
    if (flag.name == "--kube-reserved" && kube.amounts != wanted.kube_reserved.amounts) key = "kubeReserved";
    if (flag.name == "--system-reserved" && system.amounts != wanted.system_reserved.amounts) key = "systemReserved";
    if (key == nullptr) continue;
    return bad_input(fmt::format("{} overrides the kubelet's files; move it into them as {}, and restart the kubelet",
                                 flag.origin, key));
  }
  return {};
}

Result<FileChange> unit_change(const Node& node, bool lacks_folder) {
  FileChange change{.path = kConfigDirDropIn, .earlier = TRY(node.root.read_if_present(kConfigDirDropIn))};
  if (!lacks_folder) {
    // Ours is brought up to date with the unit, if there is one and it still counts.
    if (change.earlier) change.later = config_dir_drop_in(node.root).value_or(change.earlier);
    return change;
  }
  const std::vector<std::string> others = TRY(ConfigFiles(node.root).walk(kConfigDir, ".conf"));
  for (const std::string& other : others) {
    if (other == path_from(kConfigDir, kDropInName)) continue;
    return bad_input(
        fmt::format("the kubelet does not read {} now, and would with --config-dir={}; move that file "
                    "away, or give the kubelet that flag and restart it",
                    printable(other), kConfigDir));
  }
  change.later = TRY(config_dir_drop_in(node.root));
  return change;
}

// The keys for a drop-in, given the options that the kubelet's other files turn on.
using KeysFor = std::function<KeyValues(const CpuOptions& inherited)>;

std::string empty_drop_in(const char* command) {
  return fmt::format("# From `coreward {}`.\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n",
                     command);
}

// The keys are set in `start`.
Result<FileChange> drop_in_change(const Node& node, const ConfigOverrides& overrides, const TextFile& start,
                                  const KubeletSettings& wanted, const KeysFor& keys_for) {
  const std::string& path = start.path;
  FileChange change{.path = path, .earlier = TRY(node.root.read_if_present(path))};
  const auto settings_with = [&](const CpuOptions& inherited) -> Result<KubeletSettings> {
    change.later = TRY(set_keys(start, keys_for(inherited)));
    return settings_at_next_start(node, overrides, change);
  };
  KubeletSettings result = TRY(settings_with({}));
  if (wanted.static_policy.value && result.cpu_options != wanted.cpu_options)
    result = TRY(settings_with(CpuOptions(result.cpu_options.value)));
  if (result.static_policy != wanted.static_policy) return overridden(result.static_policy.origin, path);
  if (result.cpu_options != wanted.cpu_options) return overridden(result.cpu_options.origin, path);
  if (result.reserved_cpus && result.reserved_cpus != wanted.reserved_cpus)
    return overridden(result.reserved_cpus->origin, path);
  for (const ReservationNames& names : kReservationNames) {
    for (const auto& [resource, member] : kKubeletAmountNames) {
      const MaybeSetting<Quantity>& amount = (result.*names.member).amounts.*member;
      if (amount && amount != (wanted.*names.member).amounts.*member) return overridden(amount->origin, path);
    }
  }
  if (result != wanted)
    return bad_input(printable(path) +
                     " would change the kubelet's other settings too; check it with `coreward render kubelet`");
  return change;
}

// The file that a cluster gives its node, at the join or at an upgrade, may name reserved cgroups. The kubelet refuses
// a list of reserved CPUs beside those.
KeyValues without_reserved_cgroups(KeyValues keys, const KubeletSettings& wanted) {
  if (!keys.contains("reservedSystemCPUs")) return keys;
  for (const ReservationNames& names : kReservationNames) keys[std::string(names.cgroup)] = "";
  if (wanted.cgroups_per_qos.value) keys["enforceNodeAllocatable"] = enforced_names(wanted);
  return keys;
}

Result<void> add_drop_ins(const Node& node, const ConfigOverrides& overrides, const DropInPlace& place,
                          const std::string& start, const KubeletSettings& wanted, const KeysFor& shown_keys,
                          Migration& migration) {
  const std::optional<KubeletSettings>& now = node.config.settings.kubelet;
  const KeysFor keys_for = [&](const CpuOptions& inherited) {
    return without_reserved_cgroups(shown_keys(inherited), wanted);
  };
  const std::string keys = describe_keys(now.value_or(KubeletSettings()), wanted, now ? shown_keys({}) : keys_for({}));
  FileChange unit{.path = kConfigDirDropIn, .later = place.needs_flag ? std::optional<std::string>("") : std::nullopt};
  FileChange drop_in{.path = place.path, .later = keys};
  if (!now) {
    // A kubelet that has not joined a cluster has no settings to read back.
    unit = TRY(unit_change(node, place.needs_flag));
    drop_in.earlier = TRY(node.root.read_if_present(place.path));
    drop_in.later = TRY(set_keys({place.path, start}, keys_for({})));
  } else if (can_read_back(node)) {
    unit = TRY(unit_change(node, place.needs_flag));
    ConfigOverrides with_unit = overrides;
    if (unit.is_change()) with_unit.drafts[unit.path] = unit.later;
    drop_in = TRY(drop_in_change(node, with_unit, {place.path, start}, wanted, keys_for));
  }
  migration.kubelet_keys = keys;
  migration.kubelet_file = std::move(drop_in);
  migration.unit_file = std::move(unit);
  return {};
}

}  // namespace

IsolatedSettings isolated_settings_under_placement(const Config& config) {
  if (config.settings.own.pods.places()) return config.settings.own.isolated;
  std::vector<TextFile> files = other_own_files(config);
  files.push_back({kMigrationToml, "pods.placement = true\n"});
  return parse_own_settings(files).value_or(config.settings.own).isolated;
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

Result<void> add_kubelet_files(const Node& node, const ConfigOverrides& overrides, const KubeletSettings& wanted,
                               Migration& migration) {
  const Config& config = node.config;
  const KubeletSettings& now = *config.settings.kubelet;
  const bool lacks_folder = lacks_config_dir(config);
  if (now == wanted && !lacks_folder && !check_migrated_kubelet(node.root, config)) return {};
  TRY(check_flags(config, wanted));
  const std::string path =
      lacks_folder ? path_from(kConfigDir, kDropInName) : config.editable_kubelet_file.value_or("its drop-in");
  if (path.empty())
    return bad_input(fmt::format("this kubelet's settings are in no file that coreward can change; give it {} yourself",
                                 describe_keys(now, wanted, kubelet_keys(wanted, {}))));
  const std::optional<std::string> earlier =
      TRY(can_read_back(node) ? node.root.read_if_present(path) : std::optional<std::string>());
  return add_drop_ins(
      node, overrides, {.path = path, .needs_flag = lacks_folder}, earlier.value_or(empty_drop_in("migrate")), wanted,
      [&](const CpuOptions& inherited) { return kubelet_keys(wanted, inherited); }, migration);
}

Result<void> add_kubelet_files_of_setup(const Node& node, const ConfigOverrides& overrides, const KubeletBase& base,
                                        const Settings& wanted, Migration& migration) {
  const std::optional<KubeletSettings>& now = node.config.settings.kubelet;
  const KeysFor keys_for = [&](const CpuOptions& inherited) {
    KeyValues keys = setup_keys(base.settings, *wanted.kubelet, wanted.own.pods.places(), inherited);
    // The cluster may turn the memory manager on, and the kubelet then exits unless reservedMemory has the same sum.
    for (const ReservationNames& names : kReservationNames) {
      const std::string amounts(names.amounts);
      if (now || !keys.contains(amounts)) continue;
      keys[amounts].erase("memory");
      if (keys[amounts].empty()) keys.erase(amounts);
    }
    return keys;
  };
  if (now ? now == wanted.kubelet : keys_for({}).empty() && !base.has_changed) {
    if (!node.config.is_saved) migration.unit_file = TRY(unit_change(node, /*lacks_folder=*/false));
    return {};
  }
  if (!base.place) {
    return bad_input(
        fmt::format("{}. Give its kubelet {} by that system's own means, restart it, and run `coreward setup` again",
                    base.place.error().message, describe_keys(base.settings, *wanted.kubelet, keys_for({}))));
  }
  if (now) TRY(check_flags(node.config, *wanted.kubelet));
  return add_drop_ins(node, overrides, *base.place, base.drop_in.value_or(empty_drop_in("setup")), *wanted.kubelet,
                      keys_for, migration);
}

Result<Migration> lasting_policy(const Node& node, const ConfigOverrides& overrides, const Decision& decision) {
  Migration migration;
  const std::optional<KubeletSettings>& files = node.config.settings.kubelet;
  if (!files || !decision.settings.kubelet) return migration;
  // Any other change that waits in the files for the kubelet's next start is the administrator's, and stays.
  const KubeletSettings& in_force = *decision.settings.kubelet;
  const bool has_policy = files->static_policy == in_force.static_policy;
  TRY(add_kubelet_files(node, overrides, has_policy ? *files : with_cpu_policy_of(in_force, *files), migration));
  return migration;
}

}  // namespace coreward
