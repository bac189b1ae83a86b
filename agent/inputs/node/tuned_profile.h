#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "agent/inputs/formats/config_files.h"
#include "policy/settings.h"

// TuneD's profiles, read as TuneD reads them. See
// https://github.com/redhat-performance/tuned/tree/master/tuned/profiles.
namespace coreward {

// What TuneD sets once it has merged these profiles and all that they include. Whatever only TuneD can work out, such
// as the result of one of its functions, counts as set.
Result<std::set<QuietItem>> items_set_by_profiles(ConfigFiles& files, std::string_view names);

// What cpu-partitioning and the profiles that are built on it set, as they are packaged.
std::set<QuietItem> items_set_by_isolating_profiles();

// What a snapshot keeps of a file, if it is one of those that are read here.
std::optional<std::string> redact_tuned_file(const std::string& path, std::string_view text);

}  // namespace coreward
