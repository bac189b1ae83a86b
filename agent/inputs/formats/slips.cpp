#include "agent/inputs/formats/slips.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

using SlipCause = std::optional<std::string>;

struct PastedCharacter {
  std::string_view bytes;
  std::string_view cause;
};

// Those that cannot be seen come first, since they are the hardest to find by eye.
constexpr std::array<PastedCharacter, 26> kPastedCharacters{{
    {"\u00a0", "a no-break space (U+00A0); type a plain space"},
    {"\u202f", "a no-break space (U+202F); type a plain space"},
    {"\u2007", "a no-break space (U+2007); type a plain space"},
    {"\u2002", "a typographic space (U+2002); type a plain space"},
    {"\u2003", "a typographic space (U+2003); type a plain space"},
    {"\u2009", "a typographic space (U+2009); type a plain space"},
    {"\u3000", "a full-width space (U+3000); type a plain space"},
    {"\u200b", "a zero-width space (U+200B); delete it"},
    {"\u200c", "a zero-width character (U+200C); delete it"},
    {"\u200d", "a zero-width character (U+200D); delete it"},
    {"\u200e", "a zero-width direction mark (U+200E); delete it"},
    {"\u200f", "a zero-width direction mark (U+200F); delete it"},
    {"\u2060", "a zero-width character (U+2060); delete it"},
    {"\ufeff", "a zero-width byte order mark (U+FEFF); delete it"},
    {"\u00ad", "a soft hyphen (U+00AD), which does not show; delete it"},
    {"\u201c", "a smart quote (U+201C); type a straight one"},
    {"\u201d", "a smart quote (U+201D); type a straight one"},
    {"\u201e", "a smart quote (U+201E); type a straight one"},
    {"\u2018", "a smart quote (U+2018); type a straight one"},
    {"\u2019", "a smart quote (U+2019); type a straight one"},
    {"\u2013", "an en dash (U+2013); type a hyphen"},
    {"\u2014", "an em dash (U+2014); type a hyphen"},
    {"\u2011", "a no-break hyphen (U+2011); type a plain hyphen"},
    {"\uff1a", "a full-width colon (U+FF1A); type a plain one"},
    // The first two bytes of U+FF00 to U+FF7F.
    {"\xef\xbc", "a full-width character; type a plain one"},
    {"\xef\xbd", "a full-width character; type a plain one"},
}};
constexpr const char* kTrailingComma = "a trailing comma; delete it";

// Syntax from another language, in text that is outside quotes.
SlipCause foreign_syntax_in(std::string_view code) {
  if (code.starts_with("```") || code.starts_with("~~~")) return "a Markdown code fence; delete the line";
  if (code.starts_with("//") || has_part(code, " //") || has_part(code, "\t//") || has_part(code, ",//"))
    return "a // comment; delete it, or in YAML and TOML start it with #";
  if (code.starts_with("/* ") || has_part(code, " /* "))
    return "a /* */ comment; delete it, or in YAML and TOML start it with #";
  if (has_part(code, "{{") || has_part(code, "{%"))
    return "a {{ }} template that is not filled in; render it first, as with `helm template`";
  return std::nullopt;
}

// "$ cat x", "me@host:~$ cat x" or "[root@host ~]# cat x".
bool is_shell_prompt(std::string_view line) {
  const std::string_view prompt = line.substr(0, line.find(' ', line.starts_with('[') ? line.find(']') : 0));
  return prompt == "$" || prompt == "%" || (has_part(prompt, "@") && (prompt.ends_with('$') || prompt.ends_with('#')));
}

// Returns the line without its comment and without the text inside its quotes.
std::string code_of_line(std::string_view line) {
  std::string code;
  char quote = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char next = line[at];
    const bool starts_word = at == 0 || has_part(" \t[{,:=", line.substr(at - 1, 1));
    if (quote == 0 && next == '#' && starts_word) break;
    if (quote == 0) code += next;
    if (quote == '"' && next == '\\') {
      ++at;
    } else if (next == quote) {
      quote = 0;
    } else if (quote == 0 && starts_word && (next == '"' || next == '\'')) {
      quote = next;
    }
  }
  // If a quote is left open, keep the whole line: a smart quote may have been meant to close it.
  return quote == 0 ? code : std::string(line);
}

// Too few or too many dashes, or indented ones. A single dash starts an item of a list.
bool is_mistyped_separator(std::string_view code) {
  const std::string_view word = trim(code);
  return word.size() > 1 && word.find_first_not_of('-') == std::string_view::npos &&
         (word != "---" || !code.starts_with(word));
}

SlipCause cause_on_line(std::string_view line, std::string_view code, Syntax syntax) {
  if (is_shell_prompt(line)) return "a shell prompt; delete the line";
  if (line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> ")) return "a merge conflict's marker; resolve it";
  if (syntax != Syntax::kToml && is_mistyped_separator(code))
    return "a mistyped separator; write --- with no indentation";
  if (SlipCause cause = foreign_syntax_in(trim(code))) return cause;
  if (SlipCause cause = pasted_character_in(code)) return cause;
  if (syntax == Syntax::kYaml && !trim(code).empty() && has_part(code.substr(0, code.find_first_not_of(" \t")), "\t"))
    return "a tab in the indentation; indent with spaces";
  return std::nullopt;
}

// Many valid lines end in a comma, so the caller blames one only where the parser stopped and no bracket is open.
bool ends_in_comma(std::string code) {
  std::erase_if(code, [](char next) { return next == ' ' || next == '\t'; });
  return code.ends_with(',') || code.ends_with(",}");
}

Slip slip_of_entry(const TreeNode& node, std::string_view cause) {
  return {node.line, fmt::format("{}: it has {}", in_quotes(node.key.empty() ? node.text : node.key), cause)};
}

}  // namespace

Result<void> refuse_slip(const std::optional<Slip>& slip, const std::string& file) {
  if (!slip) return {};
  return bad_input(slip->cite(file));
}

std::optional<std::string> pasted_character_in(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return std::nullopt;
  for (const PastedCharacter& character : kPastedCharacters) {
    if (has_part(text, character.bytes)) return std::string(character.cause);
  }
  return std::nullopt;
}

std::optional<Slip> explain_parse_error(std::string_view text, int line, Syntax syntax) {
  std::optional<Slip> nearest;
  // The lines of a YAML block scalar may hold anything, so they are skipped.
  std::size_t block_indent = std::string_view::npos;
  int open_brackets = 0;
  for (int number = 1; !text.empty() && number <= (nearest ? line : line + 1); ++number) {
    const std::string_view current = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), current.size() + 1));
    const std::size_t indent = current.find_first_not_of(' ');
    if (indent == std::string_view::npos || indent > block_indent) continue;
    const std::string_view last_word = current.substr(current.rfind(' ') + 1);
    const bool opens_block = syntax == Syntax::kYaml && (last_word.starts_with('|') || last_word.starts_with('>'));
    block_indent = opens_block ? indent : std::string_view::npos;
    const std::string code = code_of_line(current);
    for (const char next : code) {
      if (next == '[' || next == '{') ++open_brackets;
      if (next == ']' || next == '}') --open_brackets;
    }
    SlipCause cause = cause_on_line(current, code, syntax);
    if (!cause && !nearest && number == line && open_brackets == 0 && ends_in_comma(code)) cause = kTrailingComma;
    if (cause) nearest = Slip{number, "the line has " + *cause};
  }
  if (nearest && nearest->line != line) nearest->message += fmt::format(" (reading stopped at line {})", line);
  return nearest;
}

std::optional<Slip> slip_in_key(const TreeNode& entry) {
  SlipCause cause = pasted_character_in(entry.key);
  if (!cause) cause = foreign_syntax_in(entry.key);
  if (!cause && has_part(entry.key, " ") && is_shell_prompt(entry.key)) cause = "a shell prompt; delete the line";
  return cause ? std::optional(slip_of_entry(entry, *cause)) : std::nullopt;
}

std::optional<Slip> slip_in_value(const TreeNode& node) {
  const bool is_bare = node.kind == TreeNode::Kind::kBare;
  // Quoted prose may hold anything.
  const bool is_prose = !is_bare && node.text.find_first_of(" \n") != std::string::npos && !node.text.starts_with("{{");
  if (is_prose) return std::nullopt;
  SlipCause cause = pasted_character_in(node.text);
  if (!cause && (is_bare || node.text.starts_with("{{"))) cause = foreign_syntax_in(node.text);
  if (!cause && is_bare && node.text.ends_with(',')) cause = kTrailingComma;
  return cause ? std::optional(slip_of_entry(node, *cause)) : std::nullopt;
}

std::optional<Slip> repeated_key(const TreeNode& entry) {
  if (entry.earlier_line == 0) return std::nullopt;
  return Slip{entry.line, fmt::format("{}: it repeats the key on line {}, whose value is lost; keep one",
                                      in_quotes(entry.key), entry.earlier_line)};
}

std::optional<Slip> missing_separator(const TreeNode& entry) {
  if (entry.earlier_line == 0 || (entry.key != "kind" && entry.key != "items" && entry.key != "spec"))
    return std::nullopt;
  return Slip{entry.line, fmt::format("{}: it repeats the key on line {}; put a line of --- between two manifests",
                                      entry.key, entry.earlier_line)};
}

std::vector<Slip> slips_in(const TreeNode& document) {
  std::vector<Slip> slips;
  for (const auto find : {repeated_key, slip_in_key, slip_in_value}) {
    if (std::optional<Slip> slip = find(document)) slips.push_back(std::move(*slip));
  }
  for (const TreeNode& child : document.children) std::ranges::move(slips_in(child), std::back_inserter(slips));
  return slips;
}

}  // namespace coreward
