#pragma once

#include <string>
#include <vector>

#include "policy/plan/plan.h"
#include "topology/base/root.h"

// The services that were seen to pin themselves. Nothing else tells that while one is stopped, or at the next boot.
namespace coreward {

inline constexpr const char* kDaemonsFile = "/var/lib/coreward/daemons.json";

std::string format_daemons(const std::vector<HostDaemon>& daemons);
Result<std::vector<HostDaemon>> load_daemons(const Root& root);

}  // namespace coreward
