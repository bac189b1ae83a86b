#include "topology/base/text.h"

#include <array>
#include <bit>
#include <bitset>
#include <cctype>

#include <fmt/core.h>
#include <fnmatch.h>
#include <utf8cpp/utf8.h>

namespace coreward {
namespace {

constexpr std::string_view kBlank{" \t\r\n\v\f\0", 7};

// The controls, the line separators, and what Unicode draws as nothing, which includes the marks that reorder a line.
bool is_invisible(char32_t code) {
  constexpr std::array<std::array<char32_t, 2>, 18> kRanges{{{0, 0x1f},
                                                             {0x7f, 0x9f},
                                                             {0xad, 0xad},
                                                             {0x34f, 0x34f},
                                                             {0x61c, 0x61c},
                                                             {0x115f, 0x1160},
                                                             {0x17b4, 0x17b5},
                                                             {0x180b, 0x180f},
                                                             {0x200b, 0x200f},
                                                             {0x2028, 0x202e},
                                                             {0x2060, 0x206f},
                                                             {0x3164, 0x3164},
                                                             {0xfe00, 0xfe0f},
                                                             {0xfeff, 0xfeff},
                                                             {0xffa0, 0xffa0},
                                                             {0xfff0, 0xfffb},
                                                             {0x1d173, 0x1d17a},
                                                             {0xe0000, 0xe0fff}}};
  return std::ranges::any_of(kRanges, [code](const auto& range) { return code >= range[0] && code <= range[1]; });
}

bool is_plain_in_a_shell(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("/._-,:=@").find(c) != std::string_view::npos;
}

// A printf format that prints these bytes. Every shell has printf, but not every shell has $'...'.
std::string printf_format_of(std::string_view text) {
  std::string format;
  for (const char c : text) {
    if (c == ' ' || (is_plain_in_a_shell(c) && (c != '-' || !format.empty()))) {
      format += c;
    } else {
      format += c == '\t' ? "\\t" : c == '\n' ? "\\n" : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    }
  }
  return format;
}

}  // namespace

std::string_view trim(std::string_view text) {
  const std::size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return "";
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    fields.push_back(text.substr(0, end));
  }
  fields.push_back(text);
  return fields;
}

std::vector<std::string_view> words(std::string_view text, std::string_view separators) {
  // /proc/interrupts has a word for each CPU in each line, so each byte costs one look into a table.
  std::bitset<256> gaps;
  for (const std::string_view bytes : {kBlank, separators}) {
    for (const char byte : bytes) gaps[static_cast<unsigned char>(byte)] = true;
  }
  const auto is_gap = [&gaps](char byte) { return gaps[static_cast<unsigned char>(byte)]; };
  std::vector<std::string_view> found;
  for (const char* at = text.begin(); (at = std::find_if_not(at, text.end(), is_gap)) != text.end();)
    at = found.emplace_back(at, std::find_if(at, text.end(), is_gap)).end();
  return found;
}

std::optional<std::uint64_t> number_after(std::string_view text, std::string_view key) {
  const std::vector<std::string_view> all = words(text);
  const auto found = std::ranges::find(all, key);
  return all.end() - found < 2 ? std::nullopt : parse_integer<std::uint64_t>(found[1]);
}

std::string printable(std::string_view text) {
  std::string escaped;
  for (const char* at = text.begin(); at != text.end();) {
    for (const char* const invalid = utf8::find_invalid(at, text.end()); at != invalid;) {
      const char* const start = at;
      const std::uint32_t code = utf8::unchecked::next(at);
      if ((code >= ' ' && code <= '~') || !is_invisible(code)) {
        escaped.append(start, at);
      } else if (code < 0x80) {
        escaped += fmt::format("\\x{:02x}", code);
      } else {
        escaped += code > 0xffff ? fmt::format("\\U{:08x}", code) : fmt::format("\\u{:04x}", code);
      }
    }
    if (at != text.end()) escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(*at++));
  }
  return escaped;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  std::size_t end = std::min(text.size(), kLongest);
  // A cut inside a character would show as damage.
  while (end < text.size() && end > kLongest - 3 && std::countl_one(static_cast<unsigned char>(text[end])) == 1) --end;
  return fmt::format("\"{}{}\"", printable(text.substr(0, end)), end < text.size() ? "..." : "");
}

std::string shell_word(std::string_view text) {
  // zsh takes "=name" for the path of that command.
  if (!text.empty() && text.front() != '=' && std::ranges::all_of(text, is_plain_in_a_shell)) return std::string(text);
  if (printable(text) != text) return fmt::format("\"$(printf '{}')\"", printf_format_of(text));
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return word + "'";
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

bool fits_glob(const std::string& text, const char* pattern) {
  // Most patterns fail at their first letter, and fnmatch is slow to start.
  const bool starts_with_letter = std::isalpha(static_cast<unsigned char>(*pattern)) != 0;
  return (!starts_with_letter || text.starts_with(*pattern)) && ::fnmatch(pattern, text.c_str(), 0) == 0;
}

std::uint32_t fnv1a(std::string_view text) {
  std::uint32_t hash = 2'166'136'261;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 16'777'619;
  return hash;
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

std::string human_bytes(std::uint64_t bytes) {
  constexpr std::array kSuffixes{"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};
  std::size_t power = 0;
  while (power + 1 < kSuffixes.size() && bytes >> (10 * (power + 1)) != 0) ++power;
  const std::uint64_t unit = std::uint64_t{1} << (10 * power);
  if (bytes % unit == 0) return fmt::format("{}{}", bytes / unit, kSuffixes.at(power));
  return fmt::format("{:.1f}{}", static_cast<double>(bytes) / static_cast<double>(unit), kSuffixes.at(power));
}

}  // namespace coreward
