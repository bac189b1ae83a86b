// The settings with which containerd runs no pod. The plugin's own checks are ValidatePluginConfig in containerd 1, and
// ValidateRuntimeConfig and ValidateImageConfig in
// https://github.com/containerd/containerd/blob/main/internal/cri/config/config.go
#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "agent/inputs/kubelet/containerd_table.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "topology/base/text.h"

namespace coreward::containerd {
namespace {

constexpr std::string_view kOldRuntime = "io.containerd.runtime.v1.linux";

Diagnostic does_not_load(const std::string& origin, const std::string& cause, const std::string& remedy) {
  return {kRuntimeWillNotStart,
          fmt::format("{}: containerd does not load its CRI plugin {}, so the kubelet cannot start; {}", origin, cause,
                      remedy)};
}

std::string default_name_of(const CriTable& table) { return table.default_name ? table.default_name->value : "runc"; }

std::vector<std::string> refused_old_keys(const CriTable& table) {
  std::vector<std::string> origins;
  std::string default_type = table.old_default_type;
  for (const auto& [name, handler] : table.handlers.value_or(Handlers())) {
    if (default_type.empty() && name == default_name_of(table)) default_type = handler.type.value_or("");
    if (handler.type != kOldRuntime) origins.insert(origins.end(), handler.old_keys.begin(), handler.old_keys.end());
  }
  if (default_type != kOldRuntime) origins.insert(origins.begin(), table.old_keys.begin(), table.old_keys.end());
  return origins;
}

std::string remedy_for_old_key(const std::string& origin) {
  return origin.ends_with("systemd_cgroup") ? "remove it, and set SystemdCgroup = true in each runtime's options"
                                            : "remove it";
}

// containerd 2 adds the files' runtimes to its own runc. In containerd 1 they replace it.
bool has_own_runc(const CriTable& table, Release release) { return release != Release::k1 || !table.handlers; }

void check_default_runtime(const CriTable& table, Release release, Diagnostics& faults) {
  const std::string name = default_name_of(table);
  if ((release == Release::k1 && !table.old_default_type.empty()) || (name == "runc" && has_own_runc(table, release)) ||
      (table.handlers && table.handlers->contains(name)))
    return;
  faults.push_back(does_not_load(table.default_name ? table.default_name->origin : table.place,
                                 fmt::format("without a table for its default runtime {}", in_quotes(name)),
                                 "add that table under containerd.runtimes, or name another in default_runtime_name"));
}

void check_registry(const RegistryKeys& registry, Release release, Diagnostics& faults) {
  if (registry.config_path.empty()) return;
  for (const std::string& origin : {registry.mirrors, release == Release::k1 ? registry.tls : ""}) {
    if (origin.empty()) continue;
    faults.push_back(does_not_load(origin, "with this beside " + registry.config_path,
                                   "move it into a hosts.toml in that folder, or remove config_path"));
  }
}

// containerd 2 tells a recent kubelet the default runtime's driver, which then overrules the kubelet's own setting.
MaybeSetting<CgroupDriver> driver_of_pods(Release release, CgroupDriver of_default, const RuntimeClient& kubelet) {
  if (kubelet.driver && (release == Release::k1 || kubelet.driver->value == of_default)) return kubelet.driver;
  const MaybeSetting<CgroupDriver> in_use = kubelet.driver_in_use();
  return in_use ? in_use : kubelet.driver;
}

void check_handlers(const CriTable& table, Release release, const RuntimeClient& kubelet, Diagnostics& faults) {
  const Setting<CgroupDriver> unset{CgroupDriver::kCgroupfs};
  const CgroupDriver of_default = table.driver(release).value_or(unset).value;
  for (const auto& [name, handler] : table.handlers.value_or(Handlers())) {
    const bool is_default = name == default_name_of(table);
    if (handler.type ? handler.type->empty() : name != "runc" || !has_own_runc(table, release)) {
      faults.push_back({kRuntimeHandlerBroken,
                        fmt::format("{}: the runtime {} has no runtime_type, so {} can start; give it one, which for "
                                    "runc is runtime_type = \"io.containerd.runc.v2\"",
                                    handler.place, in_quotes(name), is_default ? "no pod" : "no pod of its class")});
    }
    const CgroupDriver own = handler.driver.value_or(unset).value;
    // The check driver-mismatch compares the default runtime with the kubelet, and its fix covers those that agree.
    if (is_default || !handler.takes_runc_options() || own == of_default) continue;
    const MaybeSetting<CgroupDriver> of_pods = driver_of_pods(release, of_default, kubelet);
    if (!of_pods) {
      faults.push_back({kRuntimeHandlerBroken,
                        fmt::format("{}: the runtime {} has the cgroup driver {} and the default one has {}, so the "
                                    "pods of one of them fail; give both the SystemdCgroup that fits the kubelet",
                                    handler.place, in_quotes(name), name_of(own), name_of(of_default))});
      continue;
    }
    const CgroupDriver wanted = of_pods->value;
    if (own == wanted) continue;
    faults.push_back(
        {kRuntimeHandlerBroken,
         fmt::format("{}: the runtime {} has the cgroup driver {} where pods use {}, so the pods of its class {}; set "
                     "SystemdCgroup = {} in its options",
                     handler.place, in_quotes(name), name_of(own), name_of(wanted),
                     own == CgroupDriver::kSystemd ? "do not start" : "land outside their cgroup and keep restarting",
                     wanted == CgroupDriver::kSystemd)});
  }
}

}  // namespace

Diagnostics faults_in(const CriTable& table, Release release, const RuntimeClient& kubelet) {
  Diagnostics faults;
  for (const std::string& origin : release == Release::k1 ? refused_old_keys(table) : std::vector<std::string>())
    faults.push_back(does_not_load(origin, "with this old key", remedy_for_old_key(origin)));
  check_default_runtime(table, release, faults);
  check_registry(table.registry, release, faults);
  check_handlers(table, release, kubelet, faults);
  return faults;
}

// https://github.com/containerd/containerd/issues/12612
Diagnostics faults_of_package(const RegistryKeys& registry, std::string_view version) {
  const std::string_view release = version.substr(0, version.find_first_not_of("0123456789."));
  if ((release != "2.2.0" && release != "2.2.1") || registry.mirrors.empty() || !registry.config_path.empty() ||
      registry.clears_config_path)
    return {};
  return {does_not_load(registry.mirrors,
                        fmt::format("with this in release {}, where config_path has a default", release),
                        "upgrade containerd, or move it into a hosts.toml under /etc/containerd/certs.d")};
}

Diagnostics obsolete_keys_in(const CriTable& table) {
  Diagnostics warnings;
  for (const std::string& origin : refused_old_keys(table)) {
    warnings.push_back({kIgnored, fmt::format("{}: containerd 2 ignores this old key, and containerd 1 does not load "
                                              "its CRI plugin with it, so that the kubelet cannot start; {}",
                                              origin, remedy_for_old_key(origin))});
  }
  return warnings;
}

Diagnostics disabled_cri_plugins(const TreeNode& document, const std::string& file) {
  constexpr std::array kNeeded{"cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime",
                               "io.containerd.cri.v1.images"};
  Diagnostics faults;
  const TreeNode* const disabled = child_in_any_case(&document, "disabled_plugins");
  if (disabled == nullptr) return faults;
  for (const TreeNode& plugin : disabled->children) {
    if (!is_among(kNeeded, plugin.text)) continue;
    faults.push_back(does_not_load(fmt::format("{}:{}: disabled_plugins", file, disabled->line),
                                   "while this lists " + in_quotes(plugin.text), "take it off the list"));
  }
  return faults;
}

// See ValidateV2 in containerd 1, and ValidateVersion in containerd 2.
Diagnostics short_plugin_names(const TreeNode& document, const std::string& file, Release release) {
  Diagnostics faults;
  for (const std::string key : {"plugins", "disabled_plugins", "required_plugins"}) {
    const TreeNode* const plugins = child_in_any_case(&document, key.c_str());
    const bool is_table = key == "plugins";
    if (plugins == nullptr || (is_table && release != Release::k1)) continue;
    for (const TreeNode& plugin : plugins->children) {
      const std::string& name = is_table ? plugin.key : plugin.text;
      // The full name of a disabled CRI plugin would be no better.
      if (std::ranges::count(name, '.') >= (release == Release::k1 ? 3 : 1) ||
          (key == "disabled_plugins" && name == "cri"))
        continue;
      faults.push_back(
          {kRuntimeWillNotStart,
           fmt::format("{}:{}: {}: containerd{} does not start with the short name {} from version 2 of its "
                       "file on, so the kubelet cannot start; remove it, or write the full name in "
                       "quotes, such as {}",
                       file, plugin.line, key, is_table ? " 1" : "", in_quotes(name), in_quotes(cri_table_name(2)))});
    }
  }
  return faults;
}

}  // namespace coreward::containerd
