#pragma once

#include "agent/commands/migrate/file_changes.h"
#include "agent/commands/migrate/migrate.h"
#include "agent/diagnose/facts/facts.h"
#include "policy/advice/proposal.h"

// The settings that a setup takes a node to: `init` and `render kubelet`, as changes of files.
namespace coreward {

struct SetupSettings {
  Settings settings;  // always with the kubelet's
  std::optional<BootCpus> boot_cpus{};
  bool names_slice = false;  // the operator's TOML has kube_reserved.cgroup
};

// Fills in our TOML files. `record` is empty before the first setup. Nothing if a blocker leaves no settings.
Result<std::optional<SetupSettings>> choose_settings(const Facts& facts, const ConfigOverrides& overrides,
                                                     const KubeletBase& base, const Migration& record,
                                                     Migration& migration, MigrationReport& report);

// What our TOML files say once `migration` has written them.
Result<Config> config_with_own_files(const Node& node, const ConfigOverrides& overrides, const Migration& migration);

}  // namespace coreward
