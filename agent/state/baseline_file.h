#pragma once

#include <optional>
#include <string>

#include "policy/plan/baseline.h"
#include "topology/base/root.h"

namespace coreward {

inline constexpr const char* kBaselineFile = "/run/coreward/baseline.json";

std::string format_baseline(const KubeletBaseline& saved);
Result<KubeletBaseline> parse_baseline(std::string_view text);
// Nothing before the first apply.
Result<std::optional<KubeletBaseline>> load_baseline(const Root& root);

}  // namespace coreward
