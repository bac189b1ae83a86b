#pragma once

#include "agent/commands/migrate/migrate.h"
#include "agent/diagnose/facts/facts.h"
#include "agent/inputs/kubelet/unit_drop_ins.h"

// The checks that `setup`, its undo and `migrate` share. Each adds its blockers and warnings to the report.
namespace coreward {

// The operator may know better what these mean for the workloads.
void block_unless_forced(Diagnostic blocker, MigrationReport& report);

bool check_kubelet_is_known(const Settings& settings, MigrationReport& report);
void check_enforces(const OwnSettings& own, MigrationReport& report);
void check_nri(const Node& node, MigrationReport& report);
void check_no_reserved_cpu_is_released(const Settings& now, const Settings& wanted, const Machine& machine,
                                       MigrationReport& report);
void check_dependents(const Facts& facts, MigrationReport& report);
void check_what_is_known(const Facts& facts, MigrationReport& report);

// The one reason for a kubelet to be down that a migration mends.
bool refuses_its_checkpoint(const Facts& facts);
// Notes the running kubelet and its unit, which is `usual_unit` where no process tells.
void find_kubelet_unit(const Facts& facts, bool is_up, Migration& migration, MigrationReport& report,
                       const std::string& usual_unit = kKubeletUnit);

// Nothing if the settings do not fit the node.
std::optional<Plan> plan_after(const Facts& facts, const Settings& settings, MigrationReport& report);
// Lists the moves, blocks what would harm a running pod, and notes the running containers.
void add_forecast(const Facts& facts, const Settings& settings, const Plan& later, Migration& migration,
                  MigrationReport& report);

}  // namespace coreward
