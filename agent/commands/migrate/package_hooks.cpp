#include "agent/commands/migrate/package_hooks.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "agent/commands/migrate/file_changes.h"
#include "agent/commands/migrate/kubelet_restart.h"
#include "agent/commands/migrate/setup_record.h"
#include "agent/commands/migrate/steps.h"
#include "agent/inputs/formats/read_toml.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/formats/unit_file.h"
#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/inputs/kubelet/unit_drop_ins.h"
#include "agent/inputs/node/kubelet_start.h"
#include "agent/inputs/node/migrated_kubelet.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/container_files.h"
#include "cgroupfs/files.h"
#include "cgroupfs/systemd.h"
#include "cgroupfs/undo_file.h"
#include "policy/node/driver_choice.h"
#include "policy/plan/host_cgroups.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kWaysToEndPlacement =
    "Nothing was changed. First hand the containers to the kubelet with `coreward migrate --to static`, or take their "
    "CPUs away with `systemctl stop coreward && coreward revert`";
constexpr std::size_t kMostNamedContainers = 5;

// A removal must work with a broken TOML, and with a broken kubelet too.
Node node_as_far_as_known() {
  Node node = node_without_settings(Root());
  Result<Config> config = load_config(node.root, {});
  if (!config) config = load_config(node.root, {.config = {}, .kubelet_config = {}, .own = OwnSettings()});
  if (config) node.config = *std::move(config);
  return node;
}

// The ledger outlasts the service, so it may list containers that have ended since.
Result<std::vector<std::string>> pinned_containers(const Node& node) {
  std::vector<std::string> labels;
  const Placement placement = TRY(load_placed_containers(node.root)).value_or(Placement());
  for (const auto& [uid, pod] : placement.pods) {
    for (const auto& [id, container] : pod.running) {
      const auto cgroup = placement.containers.find(id);
      const bool has_ended = cgroup != placement.containers.end() &&
                             !ContainerFiles(node.root, node.hierarchy, cgroup->second.path).exists();
      if (container.own().empty() || has_ended) continue;
      labels.push_back(container_label(pod.facts, container.facts.name) + " on " + container.own().str());
    }
  }
  return labels;
}

Result<void> check_no_container_needs_us(const Node& node) {
  const Result<std::vector<std::string>> pinned = pinned_containers(node);
  if (!pinned) {
    return system_failure(fmt::format("{}, so which containers would lose their exclusive CPUs is unknown. {}",
                                      pinned.error().message, kWaysToEndPlacement));
  }
  if (pinned->empty()) return {};
  std::vector<std::string> named = *pinned;
  named.resize(std::min(named.size(), kMostNamedContainers));
  return bad_input(fmt::format("without coreward, {} would lose exclusive CPUs: {}{}. {}",
                               counted(pinned->size(), "running container"), comma_separated(named),
                               named.size() < pinned->size() ? ", and more" : "", kWaysToEndPlacement));
}

// Who creates one of them at boot cannot be told once we have run, so each counts as ours.
std::vector<CgroupName> cgroups_for_the_kubelet(const Node& node) {
  std::vector<CgroupName> cgroups;
  const auto add = [&](Role role, CgroupName name) {
    // The kubelet creates the pods cgroup, but not the cgroupRoot above it.
    if (role == Role::kPods) {
      const std::string above = parent_of(name.path);
      name = {above, above.ends_with(".slice") ? file_name_of(above) : ""};
    }
    // On v2 that slice always exists, and the kubelet enables the root's controllers itself.
    const bool is_always_there = name.path.empty() || (name.path == "/system.slice" && !node.hierarchy.is_v1());
    if (!is_always_there && !is_among(cgroups, name)) cgroups.push_back(std::move(name));
  };
  const Settings& settings = node.config.settings;
  if (settings.kubelet) {
    const PodsLocation pods = locate_pods(node);
    for (const NamedCgroup& cgroup : named_cgroups(settings, pods.naming, pods.pods_cgroup)) {
      if (cgroup.kubelet_needs || cgroup.role == Role::kPods) add(cgroup.role, cgroup.name);
    }
    return cgroups;
  }
  const UndoLog log = load_undo_log(node.root).value_or(UndoLog());
  for (const auto& [path, logged] : log.cgroups) {
    if (logged.kubelet_needs) add(logged.role, logged.name);
  }
  return cgroups;
}

Result<std::set<std::string>> units_of_the_kubelet(const Root& root) {
  const std::optional<KubeletRun> run = find_kubelet(root, std::nullopt);
  std::set<std::string> units;
  if (run) units.insert(describe_kubelet_process(root, run->pid).unit);
  units.erase("");
  if (!units.empty()) return units;
  ConfigFiles files(root);
  for (const char* unit : kUnitsWithAKubelet) {
    if (!TRY(find_unit_files(files, unit)).empty()) units.insert(unit);
  }
  if (units.empty()) units.insert(kKubeletUnit);
  return units;
}

Result<void> leave_cgroups_to_systemd(const Node& node, HookReport& report) {
  const std::vector<CgroupName> cgroups = cgroups_for_the_kubelet(node);
  if (cgroups.empty()) return {};
  std::vector<std::string> paths;
  paths.reserve(cgroups.size());
  for (const CgroupName& cgroup : cgroups) paths.push_back(cgroup.path);
  const std::set<std::string> units = TRY(units_of_the_kubelet(node.root));
  for (const std::string& unit : units) {
    const std::string file = fmt::format("{}/{}.d/{}", kUnitFolders[0], unit, kCgroupsDropInName);
    TRY(replace_lasting_file(file, cgroups_drop_in(cgroups)));
    report.steps.push_back(
        printable(fmt::format("write {}, which creates {} for the kubelet from now on", file, comma_separated(paths))));
  }
  return reload_units();
}

}  // namespace

Result<void> check_no_runtime_requires_us(const Root& root) {
  ConfigFiles files(root);
  for (const char* pattern : {"/etc/containerd/config.toml", "/etc/containerd/conf.d/*.toml", "/etc/crio/crio.conf",
                              "/etc/crio/crio.conf.d/*"}) {
    for (const std::string& path : files.glob(pattern).value_or(std::vector<std::string>())) {
      const std::string text = toml_without_comments(files.read(path).value_or(TextFile()).text);
      constexpr std::string_view kKey = "required_plugins";
      for (std::size_t key = text.find(kKey); key != std::string::npos; key = text.find(kKey, key + 1)) {
        if (text.find("coreward", key) >= text.find(']', key)) continue;
        return bad_input(printable(path) +
                         ": required_plugins has coreward, so without it no container would start. Nothing was "
                         "changed. First take it off that list, and restart the runtime");
      }
    }
  }
  return {};
}

Result<HookReport> finish_upgrade() {
  HookReport report;
  // A service that cannot use its files says so itself.
  Result<Node> node = read_node(Root(), {});
  if (!node || !check_migrated_kubelet(node->root, node->config)) return report;
  const Descriptor lock = TRY(lock_migrations());
  if (node->root.exists(kMigrationFile)) return report;
  // No restart follows that would show whether the kubelet takes what we write.
  look_at_next_start(node->root, node->config);
  const std::optional<KubeletVersion> version = node->config.kubelet_host.value_or(KubeletHost()).version;
  if (version && version->minor < kFirstWithConfigDir)
    return bad_input("this kubelet is older than 1.29 and has no --config-dir, so its files are left as they are");
  if (version && version->minor < kFirstThatClearsOptions && node->config.settings.own.pods.options) {
    report.warnings.push_back({"cannot-change-setting",
                               "before 1.32 no drop-in can clear cpuManagerPolicyOptions; take them out of whatever "
                               "writes the kubelet's file, such as the ConfigMap kubelet-config"});
  }
  const Migration migration = TRY(lasting_policy(*node, {}, TRY(decide(*node))));
  for (const Step& step : kubelet_steps_of(migration)) {
    report.steps.push_back(step.description);
    TRY(step.take());
  }
  TRY(record_for_undo(migration));
  return report;
}

Result<HookReport> prepare_removal() {
  const Node node = node_as_far_as_known();
  if (const std::optional<Migration> migration = TRY(load_migration(node.root))) {
    return bad_input(fmt::format("a {} is unfinished. Nothing was changed. First run `{}`",
                                 migration->purpose == Purpose::kMigration ? "migration" : "setup",
                                 migration->command()));
  }
  TRY(check_no_runtime_requires_us(node.root));
  // Only a running service removes its ledger when the static policy takes over.
  const std::optional<CpuManagerState> state =
      read_cpu_manager_state(node.root, node.config.cpu_state_file()).value_or(std::nullopt);
  const bool is_static = state && state->is_static();
  const bool is_set_up = node.root.exists(kSetupFile);
  if (Result<void> checked = is_static ? Result<void>() : check_no_container_needs_us(node); !checked) {
    if (is_set_up)
      checked.error().message +=
          ". `coreward setup --undo --force` takes them away too, and restores the kubelet's files";
    return checked.map([] { return HookReport(); });
  }

  HookReport report;
  if (is_set_up) {
    std::vector<std::string> paths;
    const Migration setup = load_setup(node.root).value_or(std::nullopt).value_or(Migration());
    for (const FileChange* file : setup.files()) {
      if (file->later && !is_within(file->path, "/etc/coreward")) paths.push_back(printable(file->path));
    }
    report.warnings.push_back(
        {"setup-stays", fmt::format("what `coreward setup` has changed stays{}{}; to restore it, install coreward "
                                    "again and run `coreward setup --undo`, before any purge",
                                    paths.empty() ? "" : ": ", comma_separated(paths))});
  }
  if (!is_static && node.config.settings.own.pods.places() && node.root.exists(kMigrationToml)) {
    report.warnings.push_back({"placement-inactive",
                               "this node was migrated to placement, so no new pod will get exclusive CPUs; for that, "
                               "install coreward again and run `coreward migrate --to static`"});
  }
  TRY(leave_cgroups_to_systemd(node, report));
  return report;
}

}  // namespace coreward
