#pragma once

#include <optional>
#include <string>

#include "cgroupfs/hierarchy.h"
#include "policy/quiet/quiet_plan.h"

// irqbalance's socket. See sock_handle in https://github.com/Irqbalance/irqbalance/blob/master/irqbalance.c.
namespace coreward {

inline constexpr const char* kIrqbalanceFolder = "/run/irqbalance";

// It fails where its service runs and there is no socket.
Result<std::optional<Irqbalance>> find_irqbalance(const Root& root, const Hierarchy& hierarchy);

// Sends one message on a connection of its own, as root, and returns the reply, which is empty for a setting.
Result<std::string> call_irqbalance(const std::string& socket, const std::string& message);

// From the reply to "setup".
Result<IrqbalanceBans> parse_irqbalance_setup(std::string_view reply);

}  // namespace coreward
