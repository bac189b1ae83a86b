#include "topology/text.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

namespace coreward {
namespace {

constexpr std::string_view kBlank{" \t\r\n\v\f\0", 7};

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

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> found;
  for (std::size_t first = 0; (first = text.find_first_not_of(kBlank)) != std::string_view::npos;) {
    text.remove_prefix(first);
    found.push_back(text.substr(0, text.find_first_of(kBlank)));
    text.remove_prefix(found.back().size());
  }
  return found;
}

std::optional<std::uint64_t> number_after(std::string_view text, std::string_view key) {
  const std::vector<std::string_view> all = words(text);
  auto found = std::find(all.begin(), all.end(), key);
  if (found == all.end() || ++found == all.end()) return std::nullopt;
  return parse_integer<std::uint64_t>(*found);
}

std::string printable(std::string_view text) {
  std::string escaped;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const unsigned next = i + 1 < text.size() ? static_cast<unsigned char>(text[i + 1]) : 0U;
    if (byte < 0x20 || byte == 0x7f) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else if (byte == 0xc2 && next >= 0x80 && next < 0xa0) {  // the C1 controls, in UTF-8
      escaped += fmt::format("\\u{:04x}", next);
      ++i;
    } else {
      escaped += text[i];
    }
  }
  return escaped;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  return fmt::format("\"{}{}\"", printable(text.substr(0, kLongest)), text.size() > kLongest ? "..." : "");
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("/._-,:=@").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : printable(text)) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return word + "'";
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
