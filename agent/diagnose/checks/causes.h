#pragma once

#include <string>
#include <vector>

#include "agent/diagnose/checks/doctor.h"

// Which findings explain which, and so the order in which an operator should read them.
namespace coreward {

inline constexpr const char* kKubeletFailed = "kubelet-failed";

// The findings with which the kubelet cannot start, or their causes where we know those.
Diagnostics obstacles_among(const Facts& facts, const Diagnostics& findings);

// In the order of `Diagnosis::findings`. An ignored finding neither folds another nor is folded.
std::vector<Finding> causes_first(const Facts& facts, const Diagnostics& findings,
                                  const std::vector<std::string>& ignored);

}  // namespace coreward
