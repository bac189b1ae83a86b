// The checks of `setup` and `setup --undo`, and the migration that each amounts to.
#include <algorithm>

#include <fmt/core.h>

#include "agent/commands/migrate/blockers.h"
#include "agent/commands/migrate/boot_arguments.h"
#include "agent/commands/migrate/kubelet_restart.h"
#include "agent/commands/migrate/next_start.h"
#include "agent/commands/migrate/package_hooks.h"
#include "agent/commands/migrate/preflight.h"
#include "agent/commands/migrate/runtime_nri.h"
#include "agent/commands/migrate/setup_record.h"
#include "agent/commands/migrate/setup_settings.h"
#include "agent/commands/render/render.h"
#include "agent/inputs/formats/unit_file.h"
#include "agent/inputs/kubelet/kubelet_config.h"
#include "agent/service/apply/apply.h"
#include "cgroupfs/observe.h"
#include "policy/plan/host_cgroups.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// One that has not, as before its node joins a cluster, gets its files and no restart.
bool kubelet_has_run(const Node& node, bool is_up) {
  return node.config.settings.kubelet &&
         (is_up || !node.root.is_live() || node.root.exists(node.config.cpu_state_file()));
}

MigrationTarget who_pins(const Settings& settings) {
  if (settings.kubelet && settings.kubelet->static_policy.value) return MigrationTarget::kStatic;
  return settings.own.pods.places() ? MigrationTarget::kPlacement : MigrationTarget::kNobody;
}

Result<void> note_service(const Facts& facts, Migration& migration, MigrationReport& report) {
  const Root& root = facts.node.root;
  ConfigFiles files(root);
  const bool is_installed = !TRY(find_units_in_use(files, {kServiceUnit})).empty();
  if (root.is_live() && (!is_installed || !systemd_is_init(root))) {
    report.blockers.push_back(
        {"service-not-installed",
         "systemd has no coreward.service, or it is masked; install the package, or elsewhere have "
         "`coreward run` started before the kubelet"});
  }
  // A capture need not have our unit, and then the service counts as running.
  migration.service_ran =
      root.is_live() ? service_is_running() : !is_installed || facts.host_process("coreward") != nullptr;
  migration.service_was_enabled = !is_installed || TRY(starts_at_boot(files, kServiceUnit));
  migration.had_enforced = facts.has_enforced;
  return {};
}

Result<KubeletBase> find_kubelet_base(const Node& node, ConfigOverrides overrides, const Migration& record,
                                      bool has_run) {
  KubeletBase base{.place = find_drop_in_place(node, has_run)};
  base.settings.memory_eviction.value = kDefaultEviction;
  if (node.config.settings.kubelet) base.settings = *node.config.settings.kubelet;
  if (!base.place || base.place->path.empty() || node.config.is_saved) return base;
  const FileChange* ours = find_change(record, base.place->path);
  base.has_changed = ours != nullptr;
  base.drop_in = ours != nullptr ? ours->earlier : TRY(node.root.read_if_present(base.place->path));
  if (ours == nullptr || !node.config.settings.kubelet) return base;
  overrides.own = node.own();
  base.settings = TRY(settings_at_next_start(node, overrides, {.path = ours->path, .later = ours->earlier}));
  return base;
}

// `render systemd`, for those of the kubelet and the runtime that are not in their slice anyway.
Result<void> add_slice_files(const Facts& facts, const SetupSettings& wanted, const Migration& record,
                             Migration& migration, MigrationReport& report) {
  const Root& root = facts.node.root;
  Drafts drafts;
  for (const FileChange& file : record.slice_files) drafts[file.path] = file.earlier;
  Node node = facts.node;
  node.config.settings = wanted.settings;
  // A cgroup that is no slice is somebody else's to fill.
  const std::vector<RenderedFile> files = wanted.names_slice
                                              ? render_systemd(node, *facts.decision).value_or(Rendering()).files
                                              : std::vector<RenderedFile>();
  const std::string slice = home_of_reservation(Role::kKubeReserved, wanted.settings, facts.naming).path;
  const std::string runtime_unit = find_runtime_unit(facts);
  bool needs_slice = false;
  for (const RenderedFile& file : files) {
    const std::string path = path_from(kUnitFolders[0], file.path);
    const std::string unit = file.path.substr(0, file.path.find(".d/"));
    if (unit != migration.kubelet_unit && unit != runtime_unit) continue;
    const Task* daemon = facts.host_process(unit.substr(0, unit.find('.')));
    const bool is_inside = daemon != nullptr && is_within(daemon->cgroups.path, slice);
    if (is_inside && !drafts.contains(path)) continue;
    needs_slice = true;
    drafts[path] = file.content;
    if (!is_inside && unit == runtime_unit)
      report.warnings.push_back(
          {"reboot-needed",
           printable(fmt::format("only the next reboot moves {} and its shims into {}", unit, slice))});
  }
  if (needs_slice && files.front().path.ends_with(".slice")) {
    const std::string path = path_from(kUnitFolders[0], files.front().path);
    ConfigFiles units(root);
    if (drafts.contains(path) || TRY(find_units_in_use(units, {files.front().path})).empty())
      drafts[path] = files.front().content;
  }
  for (const auto& [path, content] : drafts) {
    if (FileChange change = TRY(change_to(root, path, content)); change.is_change())
      migration.slice_files.push_back(std::move(change));
  }
  return {};
}

// The kubelet writes the pods' limit at its start, whatever they use, and the kernel then kills until the rest fits.
void check_pods_fit_their_limit(const Facts& facts, const Plan& later, MigrationReport& report) {
  const Node& node = facts.node;
  const Desired* const limit = later.pods_cgroup ? later.find(Kind::kMemory, later.pods_cgroup->path) : nullptr;
  if (limit == nullptr || !std::holds_alternative<std::uint64_t>(limit->value) ||
      !node.hierarchy.has(Controller::kMemory) ||
      later.allocatable.memory_bytes >= facts.decision->in_force.allocatable.memory_bytes)
    return;
  const Result<std::optional<std::uint64_t>> use =
      read_use(node.root, node.hierarchy.folder(Controller::kMemory, later.pods_cgroup->path),
               node.hierarchy.row(Kind::kMemory));
  const std::uint64_t bytes = std::get<std::uint64_t>(limit->value);
  if (!use) {
    block_unless_forced({"pods-unknown", use.error().message + ", so whether the pods fit their new limit is unknown"},
                        report);
  } else if (*use > bytes) {
    block_unless_forced(
        {"pods-over-limit",
         fmt::format(
             "the pods use {} of memory, and the kubelet would limit them to {}; reserve less, or move pods away",
             human_bytes(**use), human_bytes(bytes))},
        report);
  }
}

// What becomes of the running pods, on the way to a setup or back.
Result<void> check_running_pods(const Facts& facts, Settings wanted, const Plan& later, Migration& migration,
                                MigrationReport& report) {
  const Plan& now = facts.decision->in_force;
  const KubeletSettings& kubelet = *facts.node.config.settings.kubelet;
  migration.was_static = kubelet.static_policy.value;
  migration.cpu_state = {facts.node.config.cpu_state_file()};
  migration.cpu_state.earlier = TRY(facts.node.root.read_if_present(migration.cpu_state.path));
  if (now.has_static_policy && later.has_static_policy) {
    const bool was_strict = kubelet.cpu_options.value.strict_cpu_reservation;
    const bool is_strict = wanted.kubelet->cpu_options.value.strict_cpu_reservation;
    migration.discards_checkpoint =
        was_strict != is_strict ||
        (later.pools.kubelet_reserved != now.pools.kubelet_reserved &&
         (is_strict || wanted.workload_partitioning || later.pools.kubelet_reserved.intersects(facts.exclusive)));
  }
  // Unlike a migration, a setup is not asked to move containers.
  if (!wanted.own.pods.keep_exclusive) wanted.own.pods.keep_exclusive = {true, "the default of pods.keep_exclusive"};
  add_forecast(facts, wanted, later, migration, report);
  check_pods_fit_their_limit(facts, later, report);
  return {};
}

void note_new_folders(const Root& root, Migration& migration) {
  for (const FileChange* file : migration.files()) {
    for (const std::string& folder : levels_of(folder_of(file->path))) {
      if (!root.exists(folder) && !is_among(migration.folders, folder)) migration.folders.push_back(folder);
    }
  }
}

// From each file as it is now to what it was before the first setup.
Result<Migration> way_back_from(const Root& root, const Migration& record, MigrationReport& report) {
  Migration migration = record;
  migration.purpose = Purpose::kUndo;
  std::vector<FileChange*> files{&migration.toml, &migration.kubelet_file, &migration.unit_file,
                                 &migration.runtime_file, &migration.boot_file};
  for (std::vector<FileChange>* list : {&migration.own_files, &migration.slice_files}) {
    for (FileChange& file : *list) files.push_back(&file);
  }
  for (FileChange* file : files) {
    if (!file->is_change()) continue;
    FileChange back = TRY(change_to(root, file->path, file->earlier));
    if (back.is_change() && back.earlier && back.earlier != file->later)
      block_unless_forced(
          {"file-edited", printable(file->path) + " was edited after the setup, and that would be lost; keep a copy"},
          report);
    *file = std::move(back);
  }
  if (!migration.kubelet_file.path.empty()) {
    const std::string folder = folder_of(migration.kubelet_file.path);
    const std::vector<std::string> drop_ins = TRY(ConfigFiles(root).walk(folder, ".conf"));
    const bool has_others =
        std::ranges::any_of(drop_ins, [&](const std::string& path) { return path != migration.kubelet_file.path; });
    if (has_others && migration.unit_file.is_change() && !migration.unit_file.later) {
      report.warnings.push_back({"setup-stays", fmt::format("{} stays, since the kubelet reads other files in {} by it",
                                                            migration.unit_file.path, printable(folder))});
      migration.unit_file = {};
    }
    // A kubelet exits without the folder that a flag of the administrator's names.
    if (const auto ours = config_dir_drop_in(root); ours && !*ours) std::erase(migration.folders, folder);
  }
  return migration;
}

}  // namespace

Result<std::optional<Preflight>> preflight_setup(const Facts& facts, const ConfigOverrides& overrides,
                                                 bool kubelet_is_up, MigrationReport& report) {
  const Node& node = facts.node;
  const Settings& now = node.config.settings;
  const Decision& decision = *facts.decision;
  if (now.unknown_kubelet && !check_kubelet_is_known(now, report)) return std::nullopt;
  const Migration record = TRY(load_setup(node.root)).value_or(Migration());
  const bool has_run = kubelet_has_run(node, kubelet_is_up);
  const KubeletBase base = TRY(find_kubelet_base(node, overrides, record, has_run));
  Migration migration{.purpose = Purpose::kSetup};
  TRY(note_service(facts, migration, report));
  const std::optional<SetupSettings> chosen = TRY(choose_settings(facts, overrides, base, record, migration, report));
  if (!chosen) return std::nullopt;
  const Settings& wanted = chosen->settings;
  report.options.to = migration.to = who_pins(wanted);

  if (now.kubelet && now.kubelet->static_memory_policy.value &&
      now.kubelet->reserved_memory != wanted.kubelet->reserved_memory) {
    report.blockers.push_back({"cannot-change-setting",
                               "the kubelet's memory manager would refuse its state beside another memory reservation; "
                               "drain the node, and follow `coreward render kubelet`"});
    return std::nullopt;
  }
  ConfigOverrides with_own = overrides;
  with_own.own = wanted.own;
  if (base.place && base.place->path.empty()) {
    report.warnings.push_back(
        {"kubelet-not-running", "no kubelet is installed; run `coreward setup` again once one is"});
  } else if (const Result<void> files = add_kubelet_files_of_setup(node, with_own, base, wanted, migration); !files) {
    report.blockers.push_back({base.place ? "cannot-change-setting" : "unknown-distribution", files.error().message});
    return std::nullopt;
  }
  if (!now.kubelet && (wanted.kubelet->kube_reserved.amounts.memory || wanted.kubelet->system_reserved.amounts.memory))
    report.warnings.push_back({"kubelet-not-running",
                               "the kubelet gets its memory reservation only once its cluster's settings are known; "
                               "run `coreward setup` again after the node has joined"});
  // A kubelet that has read files which its checkpoint overrules is about to exit.
  const bool is_up = kubelet_is_up && (decision.pending || !decision.checkpoint_overrules);
  migration.kubelet_unit = base.place ? base.place->unit : kKubeletUnit;
  TRY(add_slice_files(facts, *chosen, record, migration, report));
  migration.restarts_kubelet = has_run && (now.kubelet != wanted.kubelet || decision.pending ||
                                           !migration.slice_files.empty() || (!is_up && refuses_its_checkpoint(facts)));
  if (has_run) find_kubelet_unit(facts, is_up, migration, report, std::string(migration.kubelet_unit));
  if (migration.to == MigrationTarget::kPlacement) TRY(add_runtime_file(facts, migration, report));
  TRY(add_boot_file(node, wanted, chosen->boot_cpus, record.boot_file, migration, report));
  if (migration.files().empty() && !migration.restarts_kubelet && migration.service_ran &&
      migration.service_was_enabled)
    return Preflight{.migration = std::move(migration), .is_there = true};

  const bool places_now = decision.in_force.places_containers && migration.service_ran;
  const bool begins_placement = migration.to == MigrationTarget::kPlacement && !places_now;
  migration.way_back_ends_placement = begins_placement && !decision.in_force.has_static_policy;
  note_new_folders(node.root, migration);
  const std::optional<Plan> later = plan_after(facts, wanted, report);
  if (begins_placement) check_dependents(facts, report);
  if (has_run) check_what_is_known(facts, report);
  if (has_run && later) TRY(check_running_pods(facts, wanted, *later, migration, report));
  check_kubelet_would_start(node, with_own, migration, report);
  // With CPUs of its own choice in the TOML, the operator has said which ones pods may get.
  if (has_run && wanted.kubelet->reserved_cpus && !wanted.own.reserved_cpus && !wanted.own.reserved_count &&
      !base.has_changed)
    check_no_reserved_cpu_is_released(now, wanted, node.machine, report);
  return Preflight{.migration = std::move(migration)};
}

Result<std::optional<Preflight>> preflight_undo(const Facts& facts, const ConfigOverrides& overrides,
                                                bool kubelet_is_up, MigrationReport& report) {
  const Node& node = facts.node;
  const std::optional<Migration> record = TRY(load_setup(node.root));
  if (!record) return std::nullopt;
  if (node.config.settings.unknown_kubelet && !check_kubelet_is_known(node.config.settings, report))
    return std::nullopt;
  Migration migration = TRY(way_back_from(node.root, *record, report));
  Settings wanted = node.config.settings;
  // Without the service, no TOML counts.
  wanted.own =
      migration.service_ran ? TRY(config_with_own_files(node, overrides, migration)).settings.own : OwnSettings();
  const bool has_run = kubelet_has_run(node, kubelet_is_up);
  if (has_run && migration.kubelet_file.is_change()) {
    ConfigOverrides with_unit = overrides;
    with_unit.own = wanted.own;
    if (migration.unit_file.is_change()) with_unit.drafts[migration.unit_file.path] = migration.unit_file.later;
    wanted.kubelet = TRY(settings_at_next_start(node, with_unit, migration.kubelet_file));
  }
  report.options.to = migration.to = who_pins(wanted);
  if (migration.to == MigrationTarget::kStatic) wanted.own.pods.placement.reset();
  migration.way_back_ends_placement =
      facts.decision->in_force.places_containers && migration.to == MigrationTarget::kNobody;
  if (migration.to == MigrationTarget::kPlacement && migration.runtime_file.is_change()) {
    report.warnings.push_back({"setup-stays", fmt::format("{} stays, since your TOML keeps placement on",
                                                          printable(migration.runtime_file.path))});
    migration.runtime_file = {};
  }
  const bool ends_plugin = facts.decision->in_force.places_containers && migration.to != MigrationTarget::kPlacement;
  if (const Result<void> optional = ends_plugin ? check_no_runtime_requires_us(node.root) : Result<void>(); !optional)
    report.blockers.push_back({"cannot-change-setting", optional.error().message});
  migration.restarts_kubelet = has_run && !migration.kubelet_files().empty();
  // A kubelet that is down may be so because of our files, and is restarted all the same.
  if (has_run && kubelet_is_up) {
    find_kubelet_unit(facts, /*is_up=*/true, migration, report, record->kubelet_unit);
    check_what_is_known(facts, report);
  }
  warn_of_reboot(node.root, migration.boot_file, report);
  if (!has_run) return Preflight{.migration = std::move(migration)};
  // A TOML that stays may fit only the kubelet as the setup left it. That must not bar the way back.
  if (MigrationReport trial = report; !plan_after(facts, wanted, trial)) {
    report.warnings.push_back(
        {"setup-stays", "your TOML does not fit the kubelet's earlier settings; change or remove it"});
    wanted.own = {};
  }
  if (const std::optional<Plan> later = plan_after(facts, wanted, report))
    TRY(check_running_pods(facts, wanted, *later, migration, report));
  ConfigOverrides with_own = overrides;
  with_own.own = wanted.own;
  if (kubelet_is_up) check_kubelet_would_start(node, with_own, migration, report);
  return Preflight{.migration = std::move(migration)};
}

}  // namespace coreward
