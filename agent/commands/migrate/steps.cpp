#include "agent/commands/migrate/steps.h"

#include <fmt/format.h>

#include "agent/commands/migrate/kubelet_restart.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/service/apply/apply.h"
#include "agent/state/baseline_file.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/state_file.h"
#include "cgroupfs/systemd.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// The service looks at the node once a minute at the latest.
constexpr std::chrono::seconds kServiceFollowsWithin{90};

Step toml_step(const FileChange& change, const std::optional<std::string>& content) {
  std::vector<std::string_view> settings = content ? split(trim(*content), '\n') : std::vector<std::string_view>();
  std::erase_if(settings, [](std::string_view line) { return line.starts_with('#'); });
  return {printable(content ? fmt::format("write {}: {}", change.path, comma_separated(settings))
                            : "remove " + change.path),
          [&] { return put(change, content).map(wake_the_service); }};
}

bool concerns_kubelet(const Migration& migration) {
  return migration.restarts_kubelet || migration.kubelet_file.is_change() || migration.unit_file.is_change();
}

Step kubelet_step(const Migration& migration, bool undoes) {
  std::vector<std::string> parts;
  if (const FileChange& file = migration.kubelet_file; file.is_change())
    parts.push_back(undoes ? "put back " + file.path : fmt::format("set {} in {}", migration.kubelet_keys, file.path));
  if (const FileChange& file = migration.unit_file; file.is_change())
    parts.push_back((undoes ? "put back " : file.later ? "give the kubelet --config-dir in " : "remove ") + file.path);
  if (migration.restarts_kubelet) {
    const std::optional<std::string>& state = migration.cpu_state.earlier;
    const bool keeps_state =
        migration.to == MigrationTarget::kStatic && state && parse_cpu_manager_state(*state).is_static();
    if (undoes || !keeps_state) parts.push_back((undoes ? "put back " : "remove ") + migration.cpu_state.path);
    parts.push_back("restart " + migration.kubelet_unit + (undoes ? " if it has read the change" : ""));
  }
  return {printable(fmt::format("{}", fmt::join(parts, "; "))),
          [&migration, undoes] { return undoes ? switch_kubelet_back(migration) : switch_kubelet(migration); }};
}

// Its first pass notes what the kubelet runs with, which it could not tell once the kubelet's file has changed.
Result<void> start_the_service() {
  TRY(reload_or_start_unit(kServiceUnit));
  if (wait_until(kServiceFollowsWithin,
                 [] { return Root().exists(kLastGoodFile) && Root().exists(kBaselineFile) && service_is_running(); }))
    return {};
  return system_failure("the service did not start; see `journalctl -u coreward`");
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

}  // namespace

std::vector<Step> steps_of(const Migration& migration) {
  std::vector<Step> steps;
  const bool to_placement = migration.to == MigrationTarget::kPlacement;
  if (to_placement && migration.toml.is_change()) steps.push_back(toml_step(migration.toml, migration.toml.later));
  if (to_placement && !migration.service_ran)
    steps.push_back({fmt::format("start {}", kServiceUnit), start_the_service});
  if (concerns_kubelet(migration)) steps.push_back(kubelet_step(migration, /*undoes=*/false));
  steps.push_back(to_placement
                      ? Step{"wait until the service places containers", wait_until_placing}
                      : Step{"wait until the service has stopped placing containers", wait_until_placement_has_ended});
  if (!to_placement && migration.toml.is_change()) steps.push_back(toml_step(migration.toml, migration.toml.later));
  return steps;
}

std::vector<Step> kubelet_steps_of(const Migration& migration) {
  if (!concerns_kubelet(migration)) return {};
  return {kubelet_step(migration, /*undoes=*/false)};
}

std::vector<Step> steps_to_undo(const Migration& migration) {
  std::vector<Step> steps;
  const bool to_placement = migration.to == MigrationTarget::kPlacement;
  if (!to_placement && migration.toml.is_change()) steps.push_back(toml_step(migration.toml, migration.toml.earlier));
  if (concerns_kubelet(migration)) steps.push_back(kubelet_step(migration, /*undoes=*/true));
  if (to_placement && migration.toml.is_change()) steps.push_back(toml_step(migration.toml, migration.toml.earlier));
  if (to_placement && !migration.service_ran) {
    steps.push_back(
        {fmt::format("stop {}{}", kServiceUnit, migration.had_enforced ? "" : ", and revert what it has enforced"),
         [&]() -> Result<void> {
           if (service_is_running()) TRY(make_systemd_bus()->stop(kServiceUnit));
           if (!migration.had_enforced) TRY(revert_all({}));
           return {};
         }});
  }
  return steps;
}

}  // namespace coreward
