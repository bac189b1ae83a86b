#pragma once

#include <string>
#include <vector>

#include "agent/inputs/formats/config_files.h"

namespace coreward {

// The services that fit these patterns and are not masked. Installers leave units behind that nobody uses, so if some
// of them run, only those count, and otherwise the same goes for those that are enabled. In the order of the patterns.
Result<std::vector<std::string>> find_units_in_use(ConfigFiles& files, const std::vector<std::string>& patterns);

// Whether it is enabled and not masked.
Result<bool> starts_at_boot(ConfigFiles& files, const std::string& unit);

}  // namespace coreward
