#pragma once

#include <chrono>
#include <functional>

#include "agent/state/migration_file.h"
#include "topology/base/descriptor.h"

namespace coreward {

inline constexpr const char* kServiceUnit = "coreward.service";

// Whether a kubelet runs and has outlived the moment at which one refuses its settings. It waits for one that is young.
bool kubelet_is_up();

// Gives the kubelet its later files. Unless it runs with them already or needs no restart, it is restarted.
Result<void> switch_kubelet(const Migration& migration);
// The same for its earlier files, and its earlier checkpoint.
Result<void> switch_kubelet_back(const Migration& migration);

// Held by whoever changes those files.
Result<Descriptor> lock_migrations();
// Writes a file's earlier or later content, unless it has that. It refuses a file that has neither.
Result<void> put(const FileChange& change, const std::optional<std::string>& content);
// Has the service look at the node now, if it runs.
void wake_the_service();
// False if `patience` ran out.
bool wait_until(std::chrono::seconds patience, const std::function<bool()>& is_done,
                std::chrono::milliseconds pause = std::chrono::milliseconds(250));

}  // namespace coreward
