#include "agent/inputs/formats/read_toml.h"

#include <algorithm>
#include <array>
#include <optional>

#include <fmt/core.h>
// toml++ 3.3 asserts on a table header such as [.b] before it reaches its own check, which would report the error.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include "agent/inputs/formats/slips.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Kind = TreeNode::Kind;

constexpr int kDeepest = 64;

Failure key_too_deep(const std::string& name, int line) {
  return bad_input(fmt::format("{}:{}: it nests deeper than the limit of {} levels; flatten it", name, line, kDeepest));
}

// Finds the last character of the string that opens at `at`. Returns nothing if the string is never closed.
std::optional<std::size_t> end_of_string(std::string_view text, std::size_t at) {
  const char quote = text[at];
  const std::string triple(3, quote);
  const bool multiline = text.substr(at).starts_with(triple);
  for (at += multiline ? 3 : 1; at < text.size() && (multiline || text[at] != '\n'); ++at) {
    if (quote == '"' && text[at] == '\\') {
      ++at;
    } else if (multiline && text.substr(at).starts_with(triple)) {
      return std::min(text.find_first_not_of(quote, at), text.size()) - 1;
    } else if (!multiline && text[at] == quote) {
      return at;
    }
  }
  return std::nullopt;
}

enum class Strings { kKeep, kEmpty };

// Our only scanner of TOML text; toml++ does all the parsing. It removes comments, and keeps every line's number. With
// kEmpty it leaves only the syntax: a string becomes "", and a comment a bare #.
std::string strip(std::string_view text, Strings strings) {
  std::string stripped;
  // After a string that is never closed, nothing tells text from a comment, so every # is taken to start one.
  bool has_open_string = false;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    end = at + 1;
    if (!has_open_string && (text[at] == '"' || text[at] == '\'')) {
      const std::optional<std::size_t> last = end_of_string(text, at);
      has_open_string = !last;
      end = last.value_or(at) + 1;
    } else if (text[at] == '#') {
      end = std::min(text.find('\n', at), text.size());
    }
    const std::string_view token = text.substr(at, end - at);
    if (token.starts_with('#')) {
      if (strings == Strings::kEmpty) stripped += '#';
    } else if (strings == Strings::kEmpty && token.size() > 1) {
      stripped.append("\"\"").append(static_cast<std::size_t>(std::ranges::count(token, '\n')), '\n');
    } else if (strings == Strings::kEmpty && has_open_string && token == "\n") {
      break;
    } else {
      stripped += token;
    }
  }
  return stripped;
}

// toml++ limits the nesting of values but not the parts of a dotted key, and enough of those overflow its stack.
Result<void> check_dotted_keys(std::string_view syntax, const std::string& name) {
  int line = 1;
  int dots = 0;
  for (const char next : syntax) {
    if (next == '.' && ++dots > kDeepest) return key_too_deep(name, line);
    if (next == '\n' || next == '=' || next == ',') dots = 0;
    if (next == '\n') ++line;
  }
  return {};
}

// toml++ builds its whole tree before we see a value, so we estimate their number from the punctuation first.
Result<void> check_count_of_values(std::string_view syntax, const std::string& name) {
  constexpr std::ptrdiff_t kMostValues = 100'000;
  const auto adds_a_value = [](char next) { return next == '=' || next == ',' || next == '.' || next == ']'; };
  if (std::ranges::count_if(syntax, adds_a_value) <= kMostValues) return {};
  return bad_input(fmt::format("{}: it passes the limit of {} values; shorten it", name, kMostValues));
}

std::string scalar_text(const toml::node& value) {
  if (const auto* integer = value.as_integer()) return std::to_string(integer->get());
  if (const auto* boolean = value.as_boolean()) return boolean->get() ? "true" : "false";
  // The shortest text that gives the same double, which is what was typed.
  if (const auto* real = value.as_floating_point()) return fmt::format("{}", real->get());
  return "a date or time";
}

Result<TreeNode> convert(const toml::node& value, const std::string& name, int depth) {
  TreeNode node;
  node.line = static_cast<int>(value.source().begin.line);
  if (depth > kDeepest) return key_too_deep(name, node.line);
  if (const toml::table* table = value.as_table()) {
    node.kind = Kind::kMap;
    for (const auto& entry : *table) {
      TreeNode child = TRY(convert(entry.second, name, depth + 1));
      child.key = entry.first.str();
      node.children.push_back(std::move(child));
    }
    std::ranges::stable_sort(node.children, {}, &TreeNode::line);
  } else if (const toml::array* array = value.as_array()) {
    node.kind = Kind::kList;
    for (const toml::node& item : *array) node.children.push_back(TRY(convert(item, name, depth + 1)));
  } else if (const auto* string = value.as_string()) {
    node.kind = Kind::kQuoted;
    node.text = string->get();
  } else {
    node.kind = Kind::kBare;
    node.text = scalar_text(value);
  }
  return node;
}

bool is_beyond_leniency(std::string_view description, std::string_view text, std::size_t line) {
  constexpr std::array kCertain{"could not determine value type",
                                "parsing boolean",
                                "expected 'nan'",
                                "expected 'inf'",
                                "expected '='",
                                "expected ']'",
                                "expected comma or closing ']'",
                                "expected keys, tables",
                                "existing boolean",
                                "existing string",
                                "existing integer",
                                "existing array '"};
  if (std::ranges::any_of(kCertain, [&](const char* words) { return has_part(description, words); })) return true;
  const std::string code = strip(text, Strings::kKeep);
  const std::vector<std::string_view> lines = split(code, '\n');
  if (line == 0 || line > lines.size()) return false;
  const std::string_view faulty = trim(lines[line - 1]);
  // Some parsers let a header reopen a table that dotted keys have made, but none takes the same header twice.
  if (has_part(description, "redefine existing table"))
    return faulty.starts_with('[') &&
           std::ranges::count(lines, faulty, [](std::string_view one) { return trim(one); }) > 1;
  return has_part(description, "parsing string") && !has_part(description, "escape sequence") &&
         std::ranges::count(faulty, '"') % 2 == 1;
}

}  // namespace

std::optional<int> line_that_no_parser_takes(std::string_view text) {
  const std::string syntax = strip(text, Strings::kEmpty);
  if (!check_dotted_keys(syntax, "") || !check_count_of_values(syntax, "")) return std::nullopt;
  try {
    (void)toml::parse(text);
  } catch (const toml::parse_error& error) {
    const std::size_t line = error.source().begin.line;
    if (is_beyond_leniency(error.description(), text, line)) return static_cast<int>(line);
  }
  return std::nullopt;
}

Result<TreeNode> read_toml(std::string_view text, const std::string& name) {
  const std::string syntax = strip(text, Strings::kEmpty);
  TRY(check_dotted_keys(syntax, name));
  TRY(check_count_of_values(syntax, name));
  try {
    return convert(toml::parse(text), name, 0);
  } catch (const toml::parse_error& error) {
    Slip slip{static_cast<int>(error.source().begin.line),
              printable(error.description()) + "; write key = value, with text such as \"0-1\" in quotes"};
    slip = explain_parse_error(syntax, slip.line, Syntax::kToml).value_or(slip);
    return bad_input(fmt::format("{}:{}: not valid TOML: {}", name, slip.line, slip.message));
  }
}

std::string toml_without_comments(std::string_view text) { return strip(text, Strings::kKeep); }

}  // namespace coreward
