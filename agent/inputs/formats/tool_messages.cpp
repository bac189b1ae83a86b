#include "agent/inputs/formats/tool_messages.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "topology/base/text.h"

namespace coreward {
namespace {

// Patterns as in a shell. None fits a key at the top of a Kubernetes object.
constexpr std::array kMessages{
    // Helm, as it downloads a chart and its dependencies.
    "Pulled: *", "Digest: sha*", "Getting updates for unmanaged Helm repositories*", "Hang tight while we grab *",
    "...Successfully got an update from *", "Update Complete. *", "Saving [0-9]* charts", "Downloading * from repo *",
    "Already downloaded * from repo *", "Dependency * did not declare a repository*", "Deleting outdated charts",
    "\"*\" has been added to your repositories", "\"*\" already exists with the same configuration*",
    // `helm upgrade --dry-run`, and helmfile.
    "Release \"*\" does not exist. Installing it now.", "Release \"*\" has been upgraded. *",
    "MANIFEST:", "Adding repo *", "Building dependency release=*", "Templating release=*",
    // Warnings, and what Go's loggers write: log, klog and slog.
    "Warning: *", "WARNING: *", "No resources found*", "[a-z]*.go:[0-9]*: *",
    "20[0-9][0-9]/[0-9][0-9]/[0-9][0-9] [0-9][0-9]:*", "[IWE][0-9][0-9][0-9][0-9] [0-9][0-9]:*.go:*", "level=WARN *",
    "level=INFO *", "level=DEBUG *", "time=* level=[WID]*"};

bool is_message(std::string_view line) {
  constexpr std::size_t kLongestNeeded = 500;
  // Nearly every line of a large manifest is indented.
  if (line.empty() || line.starts_with(' ') || line.starts_with('-') || line.starts_with('#')) return false;
  const std::string start(line.substr(0, kLongestNeeded));
  return std::ranges::any_of(kMessages, [&](const char* pattern) {
    return (*pattern == '[' || *pattern == line.front()) && fits_glob(start, pattern);
  });
}

}  // namespace

// `helm install --dry-run` and `helm get all` print a release as: NAME and its status, its values, HOOKS, MANIFEST and
// NOTES. See https://github.com/helm/helm/blob/main/pkg/cmd/status.go.
void blank_tool_messages(std::string& text) {
  enum class Part { kManifests, kStatus, kNotes };
  Part part = Part::kManifests;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = std::string_view(text).substr(at);
    const std::string_view line = rest.substr(0, rest.find('\n'));
    if (line.starts_with("NAME: ")) part = Part::kStatus;
    if (line == "NOTES:") part = Part::kNotes;
    // Notes are free text, and may show a manifest as an example. Only a chart's own manifests name their source.
    if (rest.starts_with("---\n# Source: ") || (part == Part::kStatus && (line == "---" || line == "MANIFEST:")))
      part = Part::kManifests;
    if (part != Part::kManifests || is_message(line)) text.replace(at, line.size(), line.size(), ' ');
    at += line.size() + 1;
  }
}

}  // namespace coreward
