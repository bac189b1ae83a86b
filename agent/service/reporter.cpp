#include "agent/service/reporter.h"

#include <utility>

#include <fmt/core.h>

namespace coreward {

void Reporter::item(const Difference& item) {
  const std::string from = item.shown_actual();
  const std::string outcome(item.state == State::kDiffers ? "drift" : outcome_word(item.state));
  LogFields fields{{"CGROUP", item.cgroup},
                   {"FILE", item.file},
                   {"FROM", item.actual.value_or(from)},
                   {"TO", item.wanted},
                   {"OUTCOME", outcome}};
  if (!item.workload.empty()) fields.emplace_back("WORKLOAD", item.workload);
  const std::string note = item.note.empty() ? "" : ": " + item.note;
  if (item.state == State::kChanged) {
    return log({.message = fmt::format("{} {} changed from {} to {}{}", item.cgroup, item.file, from,
                                       item.wanted.empty() ? "(empty)" : item.wanted, note),
                .severity = Severity::kInfo,
                .fields = fields});
  }
  const Severity severity = item.state == State::kFailed ? Severity::kError
                            : item.is_drift()            ? Severity::kWarning
                                                         : Severity::kInfo;
  condition(severity, fmt::format("{} {} is {} and should be {}{}", item.cgroup, item.file, from, item.wanted, note),
            fields);
}

void Reporter::condition(Severity severity, const std::string& message, const LogFields& fields) {
  if (still_true_.insert(message).second && !said_.contains(message))
    log({.message = message, .severity = severity, .fields = fields});
}

void Reporter::end_pass() { said_ = std::exchange(still_true_, {}); }

}  // namespace coreward
