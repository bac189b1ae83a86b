#include "agent/commands/migrate/preflight.h"

#include <fmt/core.h>

#include "agent/commands/migrate/blockers.h"
#include "agent/commands/migrate/file_changes.h"
#include "agent/commands/migrate/next_start.h"
#include "agent/inputs/node/migrated_kubelet.h"
#include "agent/service/apply/apply.h"
#include "policy/plan/plan_in_force.h"

namespace coreward {
namespace {

void check_starts_at_boot(const Root& root, MigrationReport& report) {
  constexpr const char* kLink = "/systemd/system/multi-user.target.wants/coreward.service";
  if (!root.is_live() || root.exists(fmt::format("/etc{}", kLink)) || root.exists(fmt::format("/usr/lib{}", kLink)))
    return;
  report.warnings.push_back(
      {"placement-inactive",
       "the service is not enabled, so after a reboot nothing would pin containers; run `systemctl enable coreward`"});
}

// The right policy is in force. The kubelet has to be up as well, and its next start must have that policy too.
std::optional<Preflight> check_where_it_is(const Facts& facts, const ConfigOverrides& overrides, bool is_up,
                                           MigrationReport& report) {
  const Config& config = facts.node.config;
  Result<Migration> migration = Migration();
  if (check_migrated_kubelet(facts.node.root, config) ||
      config.settings.kubelet->static_policy.value != facts.decision->in_force.has_static_policy)
    migration = lasting_policy(facts.node, overrides, *facts.decision);
  if (!migration) {
    report.blockers.push_back({"cannot-change-setting", migration.error().message});
    return std::nullopt;
  }
  migration->to = report.options.to;
  find_kubelet_unit(facts, is_up, *migration, report);
  if (migration->kubelet_file.is_change()) check_kubelet_would_start(facts.node, overrides, *migration, report);
  return Preflight{.migration = *std::move(migration), .is_there = true};
}

}  // namespace

Result<std::optional<Preflight>> preflight(const Facts& facts, const ConfigOverrides& overrides, bool kubelet_is_up,
                                           MigrationReport& report) {
  const Node& node = facts.node;
  const MigrationTarget to = report.options.to;
  Settings now = node.config.settings;
  if (to == MigrationTarget::kPlacement) now.own.isolated = isolated_settings_under_placement(node.config);
  if (!check_kubelet_is_known(now, report)) return std::nullopt;
  check_enforces(now.own, report);
  const Decision& decision = *facts.decision;
  const Plan& in_force = decision.in_force;
  if (to == MigrationTarget::kPlacement) {
    check_nri(node, report);
    check_starts_at_boot(node.root, report);
  }
  const bool service_runs = !node.root.is_live() || service_is_running();
  // A kubelet that has read files which its checkpoint overrules is about to exit.
  const bool is_up = kubelet_is_up && (decision.pending || !decision.checkpoint_overrules);
  const bool has_policy = to == MigrationTarget::kPlacement
                              ? in_force.places_containers && now.own.pods.places() && service_runs
                              : in_force.has_static_policy && !now.own.pods.places();
  if (has_policy && (is_up || !refuses_its_checkpoint(facts)))
    return check_where_it_is(facts, overrides, is_up, report);
  if (to == MigrationTarget::kPlacement && !has_policy) check_dependents(facts, report);
  check_what_is_known(facts, report);

  const bool files_say_static = now.kubelet->static_policy.value;
  if (decision.checkpoint_overrules) now.kubelet = with_cpu_policy_of(*decision.settings.kubelet, *now.kubelet);
  const Settings wanted = carried_over(now, decision.checkpoint_overrules ? in_force.pools : decision.next.pools, to);
  check_no_reserved_cpu_is_released(now, wanted, node.machine, report);
  Migration migration{.to = to,
                      .cpu_state = {node.config.cpu_state_file()},
                      .restarts_kubelet = !is_up || now.kubelet != wanted.kubelet,
                      .was_static = files_say_static,
                      .service_ran = service_runs,
                      .had_enforced = facts.has_enforced};
  if (const std::optional<Plan> later = plan_after(facts, wanted, report))
    add_forecast(facts, wanted, *later, migration, report);
  const Result<FileChange> toml = toml_change(node, overrides, wanted.own);
  const Result<void> kubelet = add_kubelet_files(node, overrides, *wanted.kubelet, migration);
  // Files that say the right thing already can do without our drop-ins.
  const bool lacks_files = !kubelet && node.config.settings.kubelet != wanted.kubelet;
  if (!toml) report.blockers.push_back({"cannot-change-setting", toml.error().message});
  if (!kubelet)
    (lacks_files ? report.blockers : report.warnings).push_back({"cannot-change-setting", kubelet.error().message});
  if (!toml || lacks_files) return std::nullopt;
  migration.toml = *toml;
  migration.cpu_state.earlier = TRY(node.root.read_if_present(migration.cpu_state.path));
  find_kubelet_unit(facts, is_up, migration, report);
  check_kubelet_would_start(node, overrides, migration, report);
  return Preflight{.migration = std::move(migration)};
}

}  // namespace coreward
