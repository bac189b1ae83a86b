#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/formats/tree.h"
#include "topology/base/error.h"

namespace coreward {

// The ids of warnings about a file or flag that the kubelet refuses, and about one that it silently ignores.
inline constexpr const char* kKubeletWillNotStart = "kubelet-will-not-start";
inline constexpr const char* kKubeletIgnoresKey = "kubelet-ignores-key";

// A slip is a mistake of typing or pasting in a file, such as a smart quote, a misspelt key or a shell prompt.
struct Slip {
  int line = 0;
  std::string message;  // printable: the cause, then the fix

  // Returns "FILE:LINE: MESSAGE".
  std::string cite(const std::string& file) const { return file + ":" + std::to_string(line) + ": " + message; }
};

// Turns a slip, if there is one, into an error.
Result<void> refuse_slip(const std::optional<Slip>& slip, const std::string& file);

// Finds a character that a word processor put in place of a space, a dash or a quote. Returns its name and the fix.
std::optional<std::string> pasted_character_in(std::string_view text);

enum class Syntax { kYaml, kJson, kToml };

// Why a parser stopped at `line`. The slip may be on another line, since a parser often notices late.
// TOML must come with its strings emptied, because this does not know multi-line strings.
std::optional<Slip> explain_parse_error(std::string_view text, int line, Syntax syntax);

// These find slips that parse, but do not mean what was intended. Each message starts with the key.
std::optional<Slip> slip_in_key(const TreeNode& entry);
std::optional<Slip> slip_in_value(const TreeNode& node);
std::optional<Slip> repeated_key(const TreeNode& entry);
// Runs the three checks above on every node of the document.
std::vector<Slip> slips_in(const TreeNode& document);
// Detects two Kubernetes objects that were joined without "---", so that the second replaces the first.
std::optional<Slip> missing_separator(const TreeNode& entry);

}  // namespace coreward
