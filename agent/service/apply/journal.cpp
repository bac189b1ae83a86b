#include "agent/service/apply/journal.h"

#include <fmt/core.h>

#include "agent/log.h"

namespace coreward {

Diagnostic entry_for(const Change& change) {
  const std::string where = change.resource.folder();
  const std::string from = change.shown_from();
  const std::string note = change.note.empty() ? "" : ": " + change.note;
  Diagnostic entry{
      .message = change.outcome == Outcome::kChanged
                     ? fmt::format("{} {} changed from {} to {}{}", where, change.file, from,
                                   change.to.empty() ? "(empty)" : change.to, note)
                     : fmt::format("{} {} is {} and should be {}{}", where, change.file, from, change.to, note),
      .severity = change.outcome == Outcome::kFailed ? Severity::kError
                  : change.is_drift()                ? Severity::kWarning
                                                     : Severity::kInfo,
      .fields = {
          {"CGROUP", where},
          {"FILE", change.file},
          {"FROM", change.from.value_or(from)},
          {"TO", change.to},
          {"OUTCOME", std::string(change.outcome == Outcome::kDiffers ? "drift" : outcome_word(change.outcome))}}};
  if (!change.workload.empty()) entry.fields.emplace_back("WORKLOAD", change.workload);
  return entry;
}

Diagnostics entries_for_changed(const Changes& changes) {
  // A change of owners can move thousands of interrupts.
  constexpr std::size_t kMostLogged = 100;
  Diagnostics entries;
  std::size_t quiet_changes = 0;
  for (const Change& change : changes) {
    if (change.outcome == Outcome::kChanged && (!change.is_quiet() || ++quiet_changes <= kMostLogged))
      entries.push_back(entry_for(change));
  }
  if (quiet_changes > kMostLogged)
    entries.push_back(
        {.message = fmt::format("{} more changes for quiet CPUs are not logged", quiet_changes - kMostLogged),
         .severity = Severity::kInfo});
  return entries;
}

void log_changes(const Enforced& enforced) {
  for (Diagnostic& entry : entries_for_changed(enforced.changes)) log_action(std::move(entry));
  for (const Change& change : enforced.changes) {
    if (is_left_undone(change) && change.is_drift()) log_action(entry_for(change));
  }
}

}  // namespace coreward
