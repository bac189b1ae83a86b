#pragma once

#include <chrono>
#include <functional>

#include "agent/state/migration_file.h"

namespace coreward {

inline constexpr const char* kServiceUnit = "coreward.service";

// Gives the kubelet its later file, and has it run with that. Unless it does already, that takes a restart.
Result<void> switch_kubelet(const Migration& migration);
// The same for its earlier file, and its earlier checkpoint.
Result<void> switch_kubelet_back(const Migration& migration);

// Writes a file's earlier or later content, unless it has that. It refuses a file that has neither.
Result<void> put(const FileChange& change, const std::optional<std::string>& content);
// Has the service look at the node now, if it runs.
void wake_the_service();
// False if `patience` ran out.
bool wait_until(std::chrono::seconds patience, const std::function<bool()>& is_done);

}  // namespace coreward
