#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "topology/base/warning.h"

namespace coreward {

enum class Severity { kInfo, kWarning, kError };

inline std::string_view name_of(Severity severity) {
  return severity == Severity::kInfo ? "info" : severity == Severity::kWarning ? "warning" : "error";
}

// Journal fields, by their names after "COREWARD_". Standard error gets the message alone.
using LogFields = std::vector<std::pair<const char*, std::string>>;

// One line on standard error, or one journal entry.
void log(Severity severity, std::string_view message, const LogFields& fields = {});
void log(const Warning& warning);

// From now on, speak to the journal directly if that is where standard error leads.
void log_to_journal_if_connected();

}  // namespace coreward
