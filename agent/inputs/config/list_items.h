#pragma once

#include <string_view>

#include "topology/base/error.h"

// Each check refuses an item of a list in our TOML that could never match, such as two names in one pair of quotes.
namespace coreward {

// The name may end in "*".
Result<void> check_namespace(std::string_view name);
// The label must have the form "key=value".
Result<void> check_label(std::string_view label);
Result<void> check_cgroup_name(std::string_view name);
Result<void> check_interrupt_pattern(std::string_view pattern);
Result<void> check_finding_id(std::string_view id);

// Whether Kubernetes accepts this as the key of a label or the name of a resource.
bool is_qualified_name(std::string_view key);

}  // namespace coreward
