#pragma once

#include <string>

namespace coreward {

// Helm, kubectl and kustomize print messages around the manifests, some even on standard output. This overwrites those
// lines of plain text with spaces, so the others keep their numbers. An error stays, since manifests may be missing.
void blank_tool_messages(std::string& text);

}  // namespace coreward
