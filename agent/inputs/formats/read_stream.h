#pragma once

#include <cstddef>
#include <string>

#include "topology/base/error.h"

namespace coreward {

// Reads a file that a command was given, from this machine; "-" is standard input. Unlike a node's files it may be a
// pipe, as from `kubectl get` or `helm template`.
Result<std::string> read_stream(const std::string& file, std::size_t limit);
// The name of such a file in a message.
std::string stream_name(const std::string& file);

}  // namespace coreward
