#include "agent/inputs/formats/environment.h"

#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "agent/inputs/formats/slips.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::string_view kExport = "export ";
constexpr std::string_view kNameLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";

bool is_name(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kNameLetters) == std::string_view::npos;
}

bool is_quote(char next) { return next == '"' || next == '\''; }

char take(std::string_view& text) {
  const char next = text.front();
  text.remove_prefix(1);
  return next;
}

void skip_blanks(std::string_view& text) { text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size())); }

void skip_to_line_end(std::string_view& text) { text.remove_prefix(std::min(text.find('\n'), text.size())); }

// Takes the character after a backslash. An escaped newline only continues the line.
void take_escaped(std::string_view& text, std::string& value) {
  if (text.empty()) return;
  const char next = take(text);
  if (next != '\n') value += next;
}

// Takes an escape such as \x20 after its backslash. `k0s install` and systemd-escape write a space that way.
bool take_hexadecimal(std::string_view& text, std::string& value) {
  if (text.size() < 3 || text.front() != 'x') return false;
  const unsigned char byte = parse_integer<unsigned char>(text.substr(1, 2), 16).value_or(0);
  if (byte == 0) return false;
  value += static_cast<char>(byte);
  text.remove_prefix(3);
  return true;
}

// Takes the text from an opening quote to its match. Returns false if the quote is never closed.
bool take_quoted(std::string_view& text, std::string& value) {
  const char quote = take(text);
  while (!text.empty()) {
    const char next = take(text);
    if (next == quote) return true;
    if (next == '\\' && quote == '"' && text.substr(0, 1).find_first_of("\"\\`$\n") == 0) {
      take_escaped(text, value);
    } else {
      value += next;
    }
  }
  return false;
}

// Returns nothing if a quote is never closed. A quote is special only at the start or right after another quote.
std::optional<std::string> take_value(std::string_view& text, bool& has_comment) {
  std::string value;
  for (skip_blanks(text); !text.empty() && is_quote(text.front()); skip_blanks(text)) {
    if (!take_quoted(text, value)) return std::nullopt;
  }
  has_comment = text.starts_with('#');
  if (has_comment) skip_to_line_end(text);
  while (!text.empty() && text.front() != '\n') {
    const char next = take(text);
    if (next == '\\') {
      take_escaped(text, value);
    } else {
      value += next;
    }
  }
  return value;
}

std::string_view assigned_name(std::string_view line) {
  const std::string_view left = trim(line.substr(0, line.find('=')));
  return left.starts_with(kExport) ? trim(left.substr(kExport.size())) : left;
}

}  // namespace

std::vector<CommandWord> command_words(std::string_view text, const std::string& file, Hash hash) {
  std::vector<CommandWord> found;
  bool in_word = false;
  while (!text.empty()) {
    if (text.starts_with("\\\n")) {
      text.remove_prefix(2);
    } else if (text.front() == ' ' || text.front() == '\t' || text.front() == '\n') {
      text.remove_prefix(1);
      in_word = false;
    } else if (!in_word && text.front() == '#' && hash == Hash::kStartsComment) {
      skip_to_line_end(text);
    } else if (!in_word) {
      found.push_back({"", file});
      in_word = true;
    } else if (is_quote(text.front())) {
      take_quoted(text, found.back().text);
    } else if (const char next = take(text); next == '\\') {
      if (!take_hexadecimal(text, found.back().text)) take_escaped(text, found.back().text);
    } else {
      found.back().text += next;
    }
  }
  return found;
}

bool is_assignment(std::string_view line) { return has_part(line, '=') && is_name(assigned_name(line)); }

Result<std::vector<Definition>> parse_assignments(const TextFile& file, Diagnostics* warnings) {
  const std::string file_name = file.name();
  std::vector<Definition> assignments;
  std::size_t number = 1;
  const char* counted_to = file.text.data();
  for (std::string_view text = file.text; !text.empty(); text.remove_prefix(text.empty() ? 0 : 1)) {
    const std::string_view line = text.substr(0, text.find('\n'));
    number += static_cast<std::size_t>(std::count(counted_to, line.data(), '\n'));
    counted_to = line.data();
    if (!is_assignment(line)) {
      if (warnings != nullptr && trim(line).starts_with("--")) {
        warnings->push_back(lost_line(fmt::format("{}:{}", file_name, number), line));
        warnings = nullptr;  // warn only of the first such line
      }
      skip_to_line_end(text);
      continue;
    }
    text.remove_prefix(line.find('=') + 1);
    bool has_comment = false;
    std::optional<std::string> value = take_value(text, has_comment);
    if (!value) {
      return bad_input(fmt::format("{}:{}: {}: a quote is never closed; close it", file_name, number,
                                   in_quotes(assigned_name(line))));
    }
    assignments.push_back({.name = std::string(assigned_name(line)),
                           .value = *std::move(value),
                           .file = file_name,
                           .exported = trim(line).starts_with(kExport),
                           .line = number,
                           .has_comment = has_comment});
  }
  return assignments;
}

std::vector<std::string> variables_named_in(std::string_view text) {
  std::vector<std::string> names;
  while (!text.empty()) {
    if (take(text) != '$') continue;
    if (text.starts_with('{')) text.remove_prefix(1);
    const std::string_view name = text.substr(0, text.find_first_not_of(kNameLetters));
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
}

Diagnostic lost_line(const std::string& place, std::string_view line) {
  const std::string_view flag = line.substr(line.find('-'));
  return {kKubeletIgnoresKey,
          fmt::format("{}: systemd ignores this line, so {} is lost; end the line before it with a backslash", place,
                      in_quotes(flag.substr(0, flag.find_first_not_of("-abcdefghijklmnopqrstuvwxyz0123456789"))))};
}

void Variables::set(Definition assignment) {
  const std::size_t place = places_.emplace(assignment.name, assignments_.size()).first->second;
  if (place == assignments_.size()) assignments_.emplace_back();
  assignments_[place] = std::move(assignment);
}

const Definition* Variables::find(std::string_view name) const {
  const auto place = places_.find(name);
  return place == places_.end() ? nullptr : &assignments_[place->second];
}

std::string Variables::value_of(const std::string& name) const {
  const Definition* const variable = find(name);
  return variable != nullptr ? variable->value : "";
}

CommandWord Variables::substitute(const CommandWord& word, std::size_t& size) const {
  CommandWord result{"", word.file};
  for (std::string_view text = word.text; !text.empty() && size <= ConfigFiles::kLargestFile;) {
    if (!text.starts_with("${")) {
      if (text.starts_with("$$")) text.remove_prefix(1);
      result.text += take(text);
      continue;
    }
    const std::size_t end = text.find('}');
    if (end == std::string_view::npos) {
      result.text += text;
      break;
    }
    if (const Definition* const variable = find(text.substr(2, end - 2))) {
      result.text += variable->value;
      result.file = variable->file;
      size += variable->value.size();
    }
    text.remove_prefix(end + 1);
  }
  return result;
}

Result<std::vector<CommandWord>> Variables::expand(const std::vector<CommandWord>& command) const {
  std::vector<CommandWord> expanded;
  std::size_t size = 0;
  for (const CommandWord& word : command) {
    if (!word.text.starts_with('$') || !is_name(word.text.substr(1))) {
      expanded.push_back(substitute(word, size));
    } else if (const Definition* const variable = find(word.text.substr(1))) {
      for (CommandWord& part : command_words(variable->value, variable->file, Hash::kIsText))
        expanded.push_back(std::move(part));
      size += variable->value.size();
    }
    if (size > ConfigFiles::kLargestFile) {
      return bad_input(fmt::format("{}: ExecStart: its variables expand past the limit of {}B; shorten them", word.file,
                                   human_bytes(ConfigFiles::kLargestFile)));
    }
  }
  return expanded;
}

std::vector<CommandWord> Variables::flag_words() const {
  std::vector<CommandWord> found;
  // Every packaged unit puts the operator's own flags last.
  for (const bool extra : {false, true}) {
    for (const Definition& variable : assignments_) {
      if (variable.name.ends_with("EXTRA_ARGS") != extra) continue;
      const std::vector<CommandWord> parts = command_words(variable.value, variable.file);
      // KUBELET_*_ARGS holds flags even if its first word is mistyped.
      const bool holds_flags = variable.name.starts_with("KUBELET_") && variable.name.ends_with("_ARGS");
      if (holds_flags || (!parts.empty() && parts.front().text.starts_with('-')))
        found.insert(found.end(), parts.begin(), parts.end());
    }
  }
  return found;
}

}  // namespace coreward
