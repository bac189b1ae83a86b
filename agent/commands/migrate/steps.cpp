#include "agent/commands/migrate/steps.h"

#include <algorithm>
#include <cerrno>

#include <fmt/format.h>

#include "agent/commands/migrate/boot_arguments.h"
#include "agent/commands/migrate/kubelet_restart.h"
#include "agent/commands/migrate/runtime_nri.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/inputs/node/node_status.h"
#include "agent/service/apply/apply.h"
#include "agent/state/baseline_file.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/state_file.h"
#include "cgroupfs/systemd.h"
#include "policy/plan/unknown.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// The service looks at the node once a minute at the latest.
constexpr std::chrono::seconds kServiceFollowsWithin{90};

// Such as `cpus.reserved = "0-1", pods.placement = true`.
std::string settings_in(std::string_view toml) {
  std::vector<std::string> settings;
  std::string table;
  for (const std::string_view line : split(toml, '\n')) {
    if (line.starts_with('[') && line.ends_with(']')) {
      table = std::string(line.substr(1, line.size() - 2)) + '.';
    } else if (!trim(line).empty() && !line.starts_with('#')) {
      settings.push_back(table + std::string(line));
    }
  }
  return comma_separated(settings);
}

// One way through a migration's files.
struct Way {
  const Migration& migration;
  bool undoes;

  Side side() const { return undoes ? &FileChange::earlier : &FileChange::later; }
  // Whether it leads to files that were there before.
  bool restores() const { return undoes || migration.purpose == Purpose::kUndo; }
  // A migration to the static policy neither starts nor stops the service.
  bool concerns_service() const {
    return migration.purpose != Purpose::kMigration || migration.to == MigrationTarget::kPlacement;
  }
  std::string describe(const FileChange& file) const {
    return (!(file.*side()) ? "remove " : restores() ? "put back " : "write ") + file.path;
  }
};

void add_toml_steps(const Way& way, std::vector<Step>& steps) {
  std::vector<const FileChange*> files{&way.migration.toml};
  for (const FileChange& file : way.migration.own_files) files.push_back(&file);
  for (const FileChange* file : files) {
    if (!file->is_change()) continue;
    const std::optional<std::string>& content = file->*way.side();
    const bool is_ours = !way.restores() || way.migration.purpose == Purpose::kMigration;
    const std::string settings = is_ours && content ? settings_in(*content) : "";
    steps.push_back(
        {printable(settings.empty() ? way.describe(*file) : fmt::format("write {}: {}", file->path, settings)),
         [file, &content] { return put(*file, content).map(wake_the_service); }});
  }
}

void add_kubelet_step(const Way& way, std::vector<Step>& steps) {
  const Migration& migration = way.migration;
  const bool undoes = way.undoes;
  std::vector<std::string> parts;
  for (const FileChange* file : migration.kubelet_files()) {
    if (undoes) {
      parts.push_back("put back " + file->path);
    } else if (file == &migration.kubelet_file && !way.restores() && !migration.kubelet_keys.empty()) {
      parts.push_back(fmt::format("set {} in {}", migration.kubelet_keys, file->path));
    } else if (file == &migration.unit_file && !way.restores() && file->later) {
      parts.push_back("give the kubelet --config-dir in " + file->path);
    } else {
      parts.push_back(way.describe(*file));
    }
  }
  if (migration.restarts_kubelet) {
    const std::optional<std::string>& state = migration.cpu_state.earlier;
    const bool is_static = migration.to == MigrationTarget::kStatic;
    const bool has_policy =
        !migration.discards_checkpoint && is_static == (state && parse_cpu_manager_state(*state).is_static());
    const bool keeps_state = has_policy && (migration.purpose != Purpose::kMigration || (is_static && !undoes));
    if (!keeps_state) parts.push_back((undoes ? "put back " : "remove ") + migration.cpu_state.path);
    parts.push_back("restart " + migration.kubelet_unit + (undoes ? " if it has read the change" : ""));
  }
  if (parts.empty()) return;
  steps.push_back({printable(fmt::format("{}", fmt::join(parts, "; "))), [&migration, undoes] {
                     return undoes ? switch_kubelet_back(migration) : switch_kubelet(migration);
                   }});
}

void add_runtime_step(const Way& way, std::vector<Step>& steps) {
  const Migration& migration = way.migration;
  if (!migration.runtime_file.is_change()) return;
  steps.push_back({printable(fmt::format("{}{}; restart {}", way.describe(migration.runtime_file),
                                         way.restores() ? "" : ", which enables NRI", migration.runtime_unit)),
                   [&migration, side = way.side()] { return switch_runtime(migration, side); }});
}

void add_boot_step(const Way& way, std::vector<Step>& steps) {
  const FileChange& file = way.migration.boot_file;
  if (!file.is_change()) return;
  const std::string arguments = boot_arguments_in(file.*way.side());
  steps.push_back({printable(fmt::format("{}{}{}; run {}", way.describe(file), arguments.empty() ? "" : ": ", arguments,
                                         boot_tool_of(file))),
                   [&file, side = way.side()] { return switch_boot_arguments(file, side); }});
}

// Its first pass notes what the kubelet runs with, which it could not tell once the kubelet's file has changed.
Result<void> start_the_service(Purpose purpose) {
  TRY(reload_or_start_unit(kServiceUnit));
  const auto has_made_a_pass = [&] {
    // The settings of a setup may fit only the kubelet that comes next, and then the service saves none yet.
    if (purpose != Purpose::kMigration)
      return !make_systemd_bus()->text(kServiceUnit, "StatusText").value_or("").empty();
    return Root().exists(kLastGoodFile) && Root().exists(kBaselineFile);
  };
  if (wait_until(kServiceFollowsWithin, [&] { return has_made_a_pass() && service_is_running(); })) return {};
  return system_failure("the service did not start; see `journalctl -u coreward`");
}

Result<void> stop_the_service(bool reverts) {
  // One that is between two starts holds no lock, and has to be stopped all the same. systemd refuses while a reload of
  // ours is still queued.
  Result<void> stopped;
  const bool has_stopped = wait_until(kServiceFollowsWithin, [&] {
    stopped = make_systemd_bus()->stop(kServiceUnit);
    return stopped || stopped.error().error_number == ENOENT;
  });
  if (!has_stopped) return stopped;
  // systemd kills a service whose pass outlasts TimeoutStopSec=. That does no harm, but it would stay listed as failed.
  (void)reset_failed_unit(kServiceUnit);
  if (!reverts) return {};
  const Changes changes = TRY(revert_all({})).changes;
  const auto failed = std::ranges::find(changes, Outcome::kFailed, &Change::outcome);
  if (failed == changes.end()) return {};
  return system_failure(
      printable(fmt::format("{} of {} was not reverted: {}", failed->file, failed->resource.subject, failed->note)));
}

Result<void> check_is_in_sync() {
  const Node node = TRY(read_node(Root(), {}));
  const NodeStatus status = TRY(read_status(node));
  for (const Diagnostic& warning : status.warnings) {
    if (tells_of_unknown({warning})) return system_failure(warning.message);
  }
  // Before a node has joined its cluster, its runtime need not run.
  if (status.lacks_placement && status.placement && node.config.kubelet_run)
    return system_failure("the service places no container: " + printable(status.placement->inactive));
  const auto drift = std::ranges::find_if(status.items, &Change::is_drift);
  if (drift == status.items.end()) return {};
  return system_failure(printable(fmt::format("{} of {} is {} and not {}", drift->file, drift->resource.subject,
                                              drift->from.value_or("missing"), drift->to)));
}

Result<void> wait_until_placing() {
  std::string inactive;
  wake_the_service();
  const bool places = wait_until(kServiceFollowsWithin, [&] {
    Diagnostics ignored;
    inactive = placement_status(Root(), ignored).inactive;
    return inactive.empty() && Root().exists(kPlacementFile);
  });
  if (places) return {};
  return system_failure("the service places no container" + (inactive.empty() ? "" : ": " + printable(inactive)));
}

// Placement must not end before the static policy is in force, or exclusive containers would get their quotas back.
Result<void> wait_until_placement_has_ended() {
  if (!service_is_running()) return {};
  wake_the_service();
  if (wait_until(kServiceFollowsWithin, [] { return !Root().exists(kPlacementFile); })) return {};
  return system_failure("the service goes on placing containers beside the static policy");
}

// The service comes before the kubelet, since it creates the cgroups that the kubelet may need.
std::vector<Step> steps_to_arrive(const Way& way) {
  const Migration& migration = way.migration;
  std::vector<Step> steps;
  add_runtime_step(way, steps);
  add_toml_steps(way, steps);
  if (!migration.service_was_enabled)
    steps.push_back({fmt::format("enable {}", kServiceUnit), [] { return enable_unit(kServiceUnit, true); }});
  if (way.concerns_service() && (!migration.service_ran || (way.undoes && migration.way_back_ends_placement)))
    steps.push_back({fmt::format("start {}", kServiceUnit), [&] { return start_the_service(migration.purpose); }});
  add_kubelet_step(way, steps);
  return steps;
}

std::vector<Step> steps_to_leave(const Way& way) {
  const Migration& migration = way.migration;
  std::vector<Step> steps;
  add_kubelet_step(way, steps);
  if (!way.undoes && migration.to == MigrationTarget::kStatic &&
      (migration.purpose == Purpose::kMigration || !migration.was_static))
    steps.push_back({"wait until the service has stopped placing containers", wait_until_placement_has_ended});
  add_toml_steps(way, steps);
  if (way.concerns_service() && !migration.service_ran) {
    const bool reverts = !migration.had_enforced || migration.way_back_ends_placement;
    steps.push_back({fmt::format("stop {}{}", kServiceUnit, reverts ? ", and revert what it has enforced" : ""),
                     [reverts] { return stop_the_service(reverts); }});
    if (migration.had_enforced && migration.purpose != Purpose::kMigration) {
      steps.push_back({"apply the earlier settings, which were in force without the service", []() -> Result<void> {
                         const Node node = TRY(read_node(Root(), {}));
                         TRY(apply_once(node, /*force=*/false));
                         return {};
                       }});
    }
  } else if (migration.way_back_ends_placement) {
    // A running service would wait for the containers that have CPUs of their own to end.
    steps.push_back({fmt::format("stop {}, revert its placement, and start it again", kServiceUnit), [] {
                       const Result<void> stopped = stop_the_service(/*reverts=*/true);
                       const Result<void> started = start_the_service(Purpose::kSetup);
                       return stopped ? started : stopped;
                     }});
  }
  if (!migration.service_was_enabled)
    steps.push_back({fmt::format("disable {}", kServiceUnit), [] { return enable_unit(kServiceUnit, false); }});
  add_runtime_step(way, steps);
  return steps;
}

bool arrives(const Migration& migration) {
  return migration.purpose == Purpose::kMigration ? migration.to == MigrationTarget::kPlacement
                                                  : migration.purpose == Purpose::kSetup;
}

}  // namespace

std::vector<Step> steps_of(const Migration& migration) {
  const Way way{migration, /*undoes=*/false};
  std::vector<Step> steps = arrives(migration) ? steps_to_arrive(way) : steps_to_leave(way);
  add_boot_step(way, steps);
  if (!arrives(migration)) return steps;
  // Before a node has joined its cluster, its runtime need not run.
  if (migration.to == MigrationTarget::kPlacement &&
      (migration.purpose == Purpose::kMigration || migration.kubelet.pid != 0))
    steps.push_back({"wait until the service places containers", wait_until_placing});
  if (migration.purpose == Purpose::kSetup) steps.push_back({"wait until the node is in sync", wait_until_in_sync});
  return steps;
}

std::vector<Step> kubelet_steps_of(const Migration& migration) {
  std::vector<Step> steps;
  add_kubelet_step({migration, /*undoes=*/false}, steps);
  return steps;
}

std::vector<Step> steps_to_undo(const Migration& migration) {
  const Way way{migration, /*undoes=*/true};
  std::vector<Step> steps = arrives(migration) ? steps_to_leave(way) : steps_to_arrive(way);
  add_boot_step(way, steps);
  return steps;
}

Result<void> wait_until_in_sync() {
  wake_the_service();
  Result<void> checked;
  // Each look reads the whole node.
  if (wait_until(
          kServiceFollowsWithin, [&] { return (checked = check_is_in_sync()).has_value(); }, std::chrono::seconds(2)))
    return {};
  return system_failure("the node is not in sync: " + checked.error().message);
}

}  // namespace coreward
