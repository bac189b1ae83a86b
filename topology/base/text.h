#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace coreward {

// Strips white space, and the NUL bytes that some kernels leave at the end of sysfs files.
std::string_view trim(std::string_view text);

// Keeps empty fields: "a,,b" has three, and "" has one.
std::vector<std::string_view> split(std::string_view text, char separator);

// Splits at white space and at any of `separators`, and drops empty fields.
std::vector<std::string_view> words(std::string_view text, std::string_view separators = "");

inline bool has_part(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
inline bool has_part(std::string_view text, char part) { return text.find(part) != std::string_view::npos; }

// Changes only ASCII letters.
std::string lower_case(std::string_view text);

template <class Items, class Wanted>
bool is_among(const Items& items, const Wanted& wanted) {
  return std::find(std::begin(items), std::end(items), wanted) != std::end(items);
}

// As a shell matches a file name: "ice-*" fits "ice-eth0-TxRx-1".
bool fits_glob(const std::string& text, const char* pattern);

// The whole of `text` as a number, or nothing.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value, base);
  if (error != std::errc{} || end != last) return std::nullopt;
  return value;
}

// The number after `key` in a file of "key number" lines, such as meminfo or memory.stat.
std::optional<std::uint64_t> number_after(std::string_view text, std::string_view key);

// Escapes controls, invisible characters and what is not UTF-8, so that text from outside cannot forge a log line,
// reorder one, or drive a terminal.
std::string printable(std::string_view text);

// Text from outside as a message cites it: printable, in double quotes, and cut short if it is long.
std::string in_quotes(std::string_view text);

// One printable word that sh, bash and zsh read as this text, whatever it holds. Newlines at its end are lost.
std::string shell_word(std::string_view text);

// The 32-bit FNV-1a hash.
std::uint32_t fnv1a(std::string_view text);

// "1 core", "2 cores".
std::string counted(std::size_t count, std::string_view noun);

// "100Mi" where that is exact, else one decimal: "3.8Gi".
std::string human_bytes(std::uint64_t bytes);

}  // namespace coreward
