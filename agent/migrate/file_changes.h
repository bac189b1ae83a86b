#pragma once

#include "agent/node/node.h"
#include "agent/state/migration_file.h"

// The two files that a migration writes. Each is read back, before it is written, the way the node's own files are.
namespace coreward {

inline constexpr const char* kMigrationToml = "/etc/coreward/conf.d/90-placement.toml";

// What the other files say of the isolated CPUs, which our drop-in turns off while the static policy runs.
IsolatedSettings isolated_settings_under_placement(const Config& config);
// Our drop-in, with what differs between `wanted` and the other files.
Result<FileChange> toml_change(const Node& node, const ConfigOverrides& overrides, const OwnSettings& wanted);
// The kubelet's file, with only the keys changed that have to be.
Result<FileChange> kubelet_file_change(const Node& node, const ConfigOverrides& overrides,
                                       const KubeletSettings& wanted);
// Such as `cpuManagerPolicy: "none", reservedSystemCPUs: "0-1"`.
std::string changed_kubelet_keys(const KubeletSettings& now, const KubeletSettings& wanted);

}  // namespace coreward
