#pragma once

#include "agent/commands/migrate/drop_in_place.h"
#include "agent/inputs/node/read_inputs.h"
#include "agent/state/migration_file.h"

// The files that a migration writes. Each is read back, before it is written, the way the node's own files are.
namespace coreward {

// What the other files say of the isolated CPUs, which our drop-in turns off while the static policy runs.
IsolatedSettings isolated_settings_under_placement(const Config& config);
// Our drop-in, with what differs between `wanted` and the other files.
Result<FileChange> toml_change(const Node& node, const ConfigOverrides& overrides, const OwnSettings& wanted);
// Fills in our drop-in for the kubelet and, if the kubelet reads no such folder, the one for its unit. The kubelet's
// own file is never changed, since kubeadm and its like write it anew.
Result<void> add_kubelet_files(const Node& node, const ConfigOverrides& overrides, const KubeletSettings& wanted,
                               Migration& migration);

// The kubelet as it would be without any setup, so that a setting that leaves the TOML leaves our drop-in too.
struct KubeletBase {
  Result<DropInPlace> place;
  KubeletSettings settings{};
  std::optional<std::string> drop_in{};  // what was at that place
  bool has_changed = false;              // an earlier setup has written there
};
// The same two files for a setup, which changes the reservations too.
Result<void> add_kubelet_files_of_setup(const Node& node, const ConfigOverrides& overrides, const KubeletBase& base,
                                        const Settings& wanted, Migration& migration);

// Only the kubelet's files, so that its next start has the CPU policy that is in force now.
Result<Migration> lasting_policy(const Node& node, const ConfigOverrides& overrides, const Decision& decision);

}  // namespace coreward
