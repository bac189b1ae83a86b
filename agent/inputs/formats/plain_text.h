#pragma once

#include <string>
#include <string_view>

#include "topology/base/error.h"

namespace coreward {

enum class TrailingBlanks { kRemove, kKeep };

// Normalises a file's bytes to UTF-8 with no byte order mark, in which every line ends in "\n". Lines keep their
// numbers. Errors start with `name`.
Result<std::string> plain_text(std::string_view bytes, const std::string& name,
                               TrailingBlanks blanks = TrailingBlanks::kRemove);

// Helm, kubectl and kustomize print messages around the manifests, some even on standard output. This overwrites those
// lines of plain text with spaces, so the others keep their numbers. An error stays, since manifests may be missing.
void blank_tool_messages(std::string& text);

}  // namespace coreward
