#pragma once

#include <string>
#include <vector>

#include "agent/diagnose/facts/last_words.h"
#include "topology/base/error.h"

namespace coreward {

// This machine's journal of a unit since the boot, from the end of its last run but one. The oldest line comes first.
Result<std::vector<JournalLine>> read_unit_journal(const std::string& unit);

}  // namespace coreward
