#include "agent/inputs/formats/plain_text.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <byteswap.h>
#include <utf8cpp/utf8.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

Result<std::string> to_utf8(std::string_view bytes, const std::string& name) {
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff"))
    return std::string(bytes.substr(bytes.starts_with("\xef\xbb\xbf") ? 3 : 0));
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  if (units.front() != u'\ufeff') {
    for (char16_t& unit : units) unit = bswap_16(unit);
  }
  try {
    return utf8::utf16to8(std::u16string_view(units).substr(1));
  } catch (const utf8::exception&) {
    return bad_input(name + ": it begins as UTF-16, but is not valid as that; save it as UTF-8 text");
  }
}

// Shell patterns for the messages of tools. None matches a key at the top of a Kubernetes object.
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

Result<std::string> plain_text(std::string_view bytes, const std::string& name, TrailingBlanks blanks) {
  const std::string decoded = TRY(to_utf8(bytes, name));
  if (has_part(decoded, '\0')) return bad_input(name + ": it holds NUL bytes; save it as UTF-8 text");
  std::string text;
  text.reserve(decoded.size() + 1);
  const auto end_line = [&] {
    if (blanks == TrailingBlanks::kRemove) text.resize(text.find_last_not_of(" \t") + 1);
    text += '\n';
  };
  char previous = '\n';
  for (const char next : decoded) {
    if (next != '\r' && next != '\n') {
      text += next;
    } else if (next == '\r' || previous != '\r') {
      end_line();
    }
    previous = next;
  }
  if (!text.empty() && text.back() != '\n') end_line();
  return text;
}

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
