#pragma once

#include <optional>
#include <string>

#include "agent/inputs/node/config.h"

namespace coreward {

// This file marks a folder as a snapshot, and holds its format version.
inline constexpr const char* kSnapshotFile = "/coreward-snapshot.json";

// What a snapshot keeps in place of the kubelet's and the runtime's files, which may hold secrets: the settings that we
// use, each with its origin, or why there are none. Our own settings are not part of it.
std::string format_saved_config(const Result<Config>& config);

// Returns nothing if the root is no snapshot. The outer error means that the file is unreadable. The inner error is the
// one that loading the configuration gave when the snapshot was made.
Result<std::optional<Result<Config>>> load_saved_config(const Root& root);

}  // namespace coreward
