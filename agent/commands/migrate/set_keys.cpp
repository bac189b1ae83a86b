#include "agent/commands/migrate/set_keys.h"

#include <fmt/format.h>

#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Lines = std::vector<std::string>;

std::size_t indent_of(std::string_view line) { return line.find_first_not_of(' '); }

// The line after the value of the key on line `first`, both from 0.
std::size_t end_of_entry(const Lines& lines, std::size_t first) {
  std::size_t end = first + 1;
  for (std::size_t i = end; i < lines.size(); ++i) {
    const std::string_view text = trim(lines[i]);
    if (text.empty() || text.starts_with('#')) continue;
    if (indent_of(lines[i]) <= indent_of(lines[first]) && !text.starts_with('}')) break;
    end = i + 1;
  }
  return end;
}

// yaml-cpp would lose the comments, and the quotes that keep a "true" text.
Result<std::string> set_in_yaml(const TextFile& file, std::string_view text, const TreeNode& document,
                                const KeyValues& keys) {
  const std::vector<std::string_view> views = split(text, '\n');
  Lines lines(views.begin(), views.end());
  const char* end_of_line = lines.front().ends_with('\r') ? "\r" : "";
  const auto line_of = [](const TreeNode& entry) { return static_cast<std::size_t>(entry.line - 1); };
  const TreeNode* kind = document.find({"kind"});
  if (kind == nullptr || line_of(*kind) >= lines.size()) return bad_input(file.name() + ": it has no kind; add one");
  const std::string indent(indent_of(lines[line_of(*kind)]), ' ');

  // By the line that each takes the place of, and from the last, so that the numbers of the others stay right.
  std::map<std::size_t, std::pair<std::size_t, Lines>, std::greater<>> edits;
  edits[line_of(*kind)] = {line_of(*kind) + 1, {lines[line_of(*kind)]}};
  for (const auto& [key, value] : keys.items()) {
    const TreeNode* entry = document.find({key});
    auto& [end, replacement] = edits[line_of(entry != nullptr ? *entry : *kind)];
    if (entry != nullptr) end = end_of_entry(lines, line_of(*entry));
    replacement.push_back(fmt::format("{}{}: {}{}", indent, key, value.dump(), end_of_line));
  }
  for (const auto& [first, edit] : edits) {
    const auto at = [&](std::size_t line) {
      return lines.begin() + static_cast<std::ptrdiff_t>(std::min(line, lines.size()));
    };
    lines.insert(lines.erase(at(first), at(edit.first)), edit.second.begin(), edit.second.end());
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace

Result<std::string> set_keys(const TextFile& file, KeyValues keys) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string_view text = file.text;
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.find('\0') != std::string_view::npos) return bad_input(file.name() + ": it is not UTF-8; save it as that");
  const std::vector<TreeNode> documents = TRY(read_yaml(text, file.name()));
  if (documents.empty()) return bad_input(file.name() + ": it is empty; remove it");

  if (const TreeNode* gates = documents[0].find({"featureGates"}); gates != nullptr && keys.contains("featureGates")) {
    for (const TreeNode& gate : gates->children) {
      const bool is_on = TRY(blame(fmt::format("{}:{}", file.name(), gate.line), parse_boolean(gate.text)));
      keys["featureGates"].emplace(gate.key, is_on);
    }
  }
  KeyValues json = KeyValues::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return set_in_yaml(file, text, documents[0], keys);
  json.update(keys);
  return json.dump(2) + '\n';
}

}  // namespace coreward
