#pragma once

#include <functional>
#include <string>
#include <vector>

#include "agent/state/migration_file.h"

// What a migration does to the node. Each step can be taken again, whether it was finished, cut off or never begun.
namespace coreward {

struct Step {
  std::string description;
  std::function<Result<void>()> take;
};

// They hold a reference to `migration`.
std::vector<Step> steps_of(const Migration& migration);
std::vector<Step> steps_to_undo(const Migration& migration);
// Those of `steps_of` that concern the kubelet.
std::vector<Step> kubelet_steps_of(const Migration& migration);

// The last step of a setup, and the only one of a setup that changes nothing.
Result<void> wait_until_in_sync();

}  // namespace coreward
