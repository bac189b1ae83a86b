#pragma once

#include <cstddef>
#include <string>

#include "topology/base/error.h"

namespace coreward {

// A file of this machine that a command was given; "-" is standard input. Unlike a node's files it may be a pipe, as
// from `kubectl get` or `helm template`.
Result<std::string> read_stream(const std::string& file, std::size_t limit);
// What a message calls it.
std::string stream_name(const std::string& file);

}  // namespace coreward
