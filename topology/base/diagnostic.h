#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace coreward {

enum class Severity { kInfo, kWarning, kError };

inline std::string_view name_of(Severity severity) {
  return severity == Severity::kInfo ? "info" : severity == Severity::kWarning ? "warning" : "error";
}

// Journal fields, by their names after "COREWARD_".
using LogFields = std::vector<std::pair<const char*, std::string>>;

// Something that the operator should know: a warning, a blocker, a finding of `doctor` or a line for the journal.
struct Diagnostic {
  std::string id{};  // stable once released; a line that only tells what happened has none
  std::string message{};
  Severity severity = Severity::kWarning;
  std::vector<std::string> evidence{};
  std::string fix{};  // text to paste into a root shell, in which a step that needs a decision is a comment
  LogFields fields{};

  bool operator==(const Diagnostic&) const = default;
};

using Diagnostics = std::vector<Diagnostic>;

}  // namespace coreward
