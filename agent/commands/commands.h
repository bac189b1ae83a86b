#pragma once

#include <optional>
#include <string>

#include "agent/commands/migrate/migrate.h"
#include "agent/exit_status.h"
#include "agent/inputs/node/config.h"
#include "policy/kind.h"

namespace coreward {

struct Invocation {
  ConfigOverrides overrides;
  std::optional<std::string> root;
  bool json = false;
  bool prometheus = false;
  std::optional<CgroupVersion> cgroup_version;
  bool dry_run = false;
  bool force = false;
  std::vector<std::string> manifests;
  bool as_kubelet = false;
  MigrationTarget migration_target = MigrationTarget::kPlacement;
  std::string operand;                   // the FILE or WHAT of a command that takes one
  std::optional<std::string> watch_for;  // the --for of `explain`
  std::optional<std::string> cpu_list;
  std::optional<std::string> output_folder;
  std::optional<bool> for_low_latency;  // nothing without --for
  bool undoes = false;
  std::optional<std::string> convert_from;
  bool keeps_load_balancing = false;
  std::vector<std::string> ignored_findings;
};

// That of --from, if it was given.
Result<std::optional<TextFile>> read_file_to_convert(const Invocation& invocation);

// Each prints its result on standard output, and its warnings on standard error.
using Command = Result<ExitStatus> (*)(const Invocation& invocation, const Root& root);

Result<ExitStatus> show_topology(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_config(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_plan(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_status(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_usage(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_simulation(const Invocation& invocation, const Root& root);
Result<ExitStatus> apply(const Invocation& invocation, const Root& root);
Result<ExitStatus> serve(const Invocation& invocation, const Root& root);
Result<ExitStatus> revert(const Invocation& invocation, const Root& root);
Result<ExitStatus> set_up(const Invocation& invocation, const Root& root);
Result<ExitStatus> change_policy(const Invocation& invocation, const Root& root);
Result<ExitStatus> after_stop(const Invocation& invocation, const Root& root);
Result<ExitStatus> after_upgrade(const Invocation& invocation, const Root& root);
Result<ExitStatus> before_removal(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_diagnosis(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_explanation(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_watch(const Invocation& invocation, const Root& root);
Result<ExitStatus> save_snapshot(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_initial_config(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_kubelet_drop_in(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_machine_configs(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_systemd_units(const Invocation& invocation, const Root& root);
Result<ExitStatus> show_kernel_arguments(const Invocation& invocation, const Root& root);

}  // namespace coreward
