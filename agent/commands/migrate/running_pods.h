#pragma once

#include <vector>

#include "agent/diagnose/facts/facts.h"
#include "policy/migration/forecast.h"

namespace coreward {

// From the cgroups, with what our ledger or the kubelet's checkpoint adds. Without the cgroups, from those alone.
std::vector<RunningPod> running_pods(const Facts& facts);

}  // namespace coreward
