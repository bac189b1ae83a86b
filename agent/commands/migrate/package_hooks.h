#pragma once

#include <string>
#include <vector>

#include "topology/base/diagnostic.h"
#include "topology/base/root.h"

// What the packages' scripts ask of the program. Neither restarts anything.
namespace coreward {

struct HookReport {
  std::vector<std::string> steps{};
  Diagnostics warnings{};
};

// A runtime that requires our plugin creates no container without it.
Result<void> check_no_runtime_requires_us(const Root& root);

// Moves what an earlier release wrote into the kubelet's own file to our drop-ins.
Result<HookReport> finish_upgrade();

// Fails, with nothing changed, while containers would lose their CPUs. Otherwise it sees to it that the kubelet can
// start without us.
Result<HookReport> prepare_removal();

}  // namespace coreward
