#pragma once

#include <string>

#include "policy/plan/undo.h"
#include "topology/base/root.h"

namespace coreward {

// Under /run, so that it goes at a reboot together with the cgroups that it describes.
inline constexpr const char* kRecordFile = "/run/coreward/record.json";

std::string format_record(const Record& record, CgroupVersion version);
// Versions 1 and 2.
Result<Record> parse_record(std::string_view text);
// Empty where nothing was ever applied.
Result<Record> load_record(const Root& root);

}  // namespace coreward
