#pragma once

#include "agent/commands/migrate/migrate.h"
#include "agent/inputs/node/node.h"

// What the kubelet would make of the files that a migration is about to write.
namespace coreward {

// Whether the kubelet's files can be read together with drafts of ours.
bool can_read_back(const Node& node);

// With the drafts of `overrides`, and the later content of `change`.
Result<KubeletSettings> settings_at_next_start(const Node& node, ConfigOverrides overrides, const FileChange& change);

// Blocks files that the kubelet would refuse, and a restart that it would not survive.
void check_kubelet_would_start(const Node& node, ConfigOverrides overrides, const Migration& migration,
                               MigrationReport& report);

}  // namespace coreward
