#pragma once

#include <string>

#include "topology/base/diagnostic.h"

namespace coreward {

// One line on standard error, or one journal entry. Only the journal gets the id and the fields.
void log(const Diagnostic& entry);
void log(Severity severity, std::string message);
// For a command, whose reader has only the text: the message, with its id after it.
void log_with_id(const Diagnostic& diagnostic);

// From now on, `log_action` names this command as the one that acts, such as "apply".
void act_as(std::string command);
// An entry for the journal alone, among those of coreward.service, about what a command does to the node.
void log_action(Diagnostic entry);

// From now on, speak to the journal directly if that is where standard error leads.
void log_to_journal_if_connected();

}  // namespace coreward
