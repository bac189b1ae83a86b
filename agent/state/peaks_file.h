#pragma once

#include <optional>
#include <string>

#include "policy/advice/usage.h"
#include "topology/base/root.h"

// The highest use that the service has seen since the boot. The kernel's memory.peak cannot serve, as it counts cache.
namespace coreward {

inline constexpr const char* kPeaksFile = "/run/coreward/peaks.json";

std::string format_peaks(const Peaks& peaks);
// Nothing where the service has not run.
Result<std::optional<Peaks>> load_peaks(const Root& root);

}  // namespace coreward
