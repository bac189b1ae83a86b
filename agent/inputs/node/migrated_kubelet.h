#pragma once

#include "agent/inputs/node/config.h"

namespace coreward {

// The kubelet has a configuration file of its own, and reads no folder of drop-ins.
bool lacks_config_dir(const Config& config);

// Why what `migrate` gave the kubelet may not last, if so. Running it again mends that without a restart.
std::optional<Diagnostic> check_migrated_kubelet(const Root& root, const Config& config);

}  // namespace coreward
