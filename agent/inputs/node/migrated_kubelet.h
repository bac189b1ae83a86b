#pragma once

#include "agent/inputs/node/config.h"

namespace coreward {

// Whether the kubelet reads one configuration file and no folder of drop-ins.
bool lacks_config_dir(const Config& config);

// Warns if the settings that `migrate` gave the kubelet may not last. Running it again fixes that without a restart.
std::optional<Diagnostic> check_migrated_kubelet(const Root& root, const Config& config);

}  // namespace coreward
