#pragma once

#include "cgroupfs/enforcer.h"

// Changes as entries of the journal, for the service and the commands alike.
namespace coreward {

Diagnostic entry_for(const Change& change);
// An entry for each value that was written. Those for quiet CPUs are only counted after the first hundred.
Diagnostics entries_for_changed(const Changes& changes);
// Whether the value differs still, and the journal should say so.
inline bool is_left_undone(const Change& change) {
  return change.outcome != Outcome::kChanged && change.outcome != Outcome::kUnmovable;
}

// Logs what a command has written, and what it could not.
void log_changes(const Enforced& enforced);

}  // namespace coreward
