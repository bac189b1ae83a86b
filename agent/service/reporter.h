#pragma once

#include <set>
#include <string>

#include "agent/log.h"
#include "cgroupfs/survey.h"

namespace coreward {

// Logs each change, and each lasting condition once: when it begins, and not at every pass.
class Reporter {
 public:
  void item(const Difference& item);
  void condition(Severity severity, const std::string& message, const LogFields& fields = {});
  void warning(const Diagnostic& warning) {
    condition(Severity::kWarning, warning.message, {{"WARNING_ID", warning.id}});
  }
  // A condition that this pass did not name is over, and is news if it returns.
  void end_pass();

 private:
  std::set<std::string> said_;
  std::set<std::string> still_true_;
};

}  // namespace coreward
