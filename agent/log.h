#pragma once

#include <string>

#include "topology/base/diagnostic.h"

namespace coreward {

// One line on standard error, or one journal entry. Only the journal gets the id and the fields.
void log(const Diagnostic& entry);
void log(Severity severity, std::string message);
// For a command, whose reader has only the text: the message, with its id after it.
void log_with_id(const Diagnostic& diagnostic);

// From now on, speak to the journal directly if that is where standard error leads.
void log_to_journal_if_connected();

}  // namespace coreward
