#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include <sys/types.h>

#include "topology/base/descriptor.h"
#include "topology/base/error.h"

// Plain writes to this machine. Nothing here takes a Root: a capture is never written.
namespace coreward {

// One value in one write(), to a kernel file that must exist.
Result<void> write_attribute(const std::string& path, std::string_view value);
// With its parents. It is fine if it exists.
Result<void> make_folder(const std::string& path);
// It is fine if there is none. A folder must be empty.
Result<void> remove_path(const std::string& path);
// A reader, or a run after a kill, sees the old content or the new.
Result<void> replace_file(const std::string& path, std::string_view content);
// The same for a file that must outlast a power cut, and may be somebody else's: it keeps its mode and its owner, and a
// link is followed. `mode` is for a new file. With no content, the file is removed.
Result<void> replace_lasting_file(const std::string& path, const std::optional<std::string>& content,
                                  mode_t mode = 0644);
// Gives a damaged file a second name, such as record.json.damaged, under which it outlasts its replacement.
Result<void> keep_damaged(const std::string& file);
// To a Unix socket; the descriptor does not block. The error says that `nobody` answers there.
Result<Descriptor> connect_to(const std::string& path, const std::string& nobody);
// Exclusive, until the descriptor closes. When `patience` runs out the error number is EWOULDBLOCK.
Result<Descriptor> lock_file(const std::string& path, std::chrono::milliseconds patience);

}  // namespace coreward
