#pragma once

#include <string>

#include "policy/quiet/tuning.h"
#include "topology/base/root.h"

// What the runtime has told the service of pods' annotations, for the commands and for the service's next start.
namespace coreward {

inline constexpr const char* kTuningFile = "/run/coreward/tuning.json";

std::string format_tuning(const Tuning& tuning);
Result<Tuning> parse_tuning(std::string_view text);
// Empty if there is no file.
Result<Tuning> load_tuning(const Root& root);

}  // namespace coreward
