#include "agent/inputs/config/list_items.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::string_view kSmallLetters = "abcdefghijklmnopqrstuvwxyz0123456789-";
constexpr std::string_view kLabelLetters = "abcdefghijklmnopqrstuvwxyz0123456789-ABCDEFGHIJKLMNOPQRSTUVWXYZ_.";
constexpr const char* kSeveralItems = R"( looks like several; give each its own quotes, like ["a", "b"])";

constexpr std::size_t kLongestName = 63;

bool has_plain_ends(std::string_view word) {
  const auto is_plain = [](char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; };
  return !word.empty() && is_plain(word.front()) && is_plain(word.back());
}

bool is_word_of(std::string_view word, std::string_view letters) {
  return word.size() <= kLongestName && has_plain_ends(word) &&
         word.find_first_not_of(letters) == std::string_view::npos;
}

Result<void> check_is_one(std::string_view item) {
  if (item.find_first_of(",;| \t\n") == std::string_view::npos) return {};
  return bad_input(in_quotes(item) + kSeveralItems);
}

bool is_dns_label(std::string_view name) { return is_word_of(name, kSmallLetters); }

}  // namespace

bool is_qualified_name(std::string_view key) {
  const std::vector<std::string_view> parts = split(key, '/');
  if (parts.size() > 2 || !is_word_of(parts.back(), kLabelLetters)) return false;
  return parts.size() == 1 || (parts[0].size() <= 253 && std::ranges::all_of(split(parts[0], '.'), is_dns_label));
}

Result<void> check_namespace(std::string_view name) {
  TRY(check_is_one(name));
  if (name.find('*') < name.size() - 1)
    return bad_input(in_quotes(name) + R"( has * before its end; write it like "openshift-*")");
  const std::string_view stem = name.substr(0, name.find('*'));
  if (is_dns_label(stem) || (name.ends_with('*') && is_dns_label(std::string(stem) + "a"))) return {};
  return bad_input(
      in_quotes(name) +
      R"( can be no namespace's name; write at most 63 small letters, digits and dashes, like "kube-system")");
}

Result<void> check_label(std::string_view label) {
  const std::vector<std::string_view> halves = split(label, '=');
  // Refuse the syntax of a selector, such as "a,b" or "*": a label has exactly one value.
  const auto is_one_value = [](std::string_view value) {
    return value.empty() || (value.size() <= kLongestName && has_plain_ends(value) &&
                             value.find_first_of(",;| \t\n*/:") == std::string_view::npos);
  };
  if (halves.size() == 2 && is_qualified_name(halves[0]) && is_one_value(halves[1])) return {};
  return bad_input(in_quotes(label) + R"( is not a label; write it like "key=value", each in its own quotes)");
}

Result<void> check_cgroup_name(std::string_view name) {
  TRY(check_is_one(name));
  if (name.find_first_of("*?") != std::string_view::npos)
    return bad_input(in_quotes(name) + " is a pattern; name each cgroup in full");
  // A miscapitalised slice would be created as a new one, and the real slice would silently stay unconfined.
  constexpr std::array kOfSystemd{"system.slice", "user.slice", "machine.slice", "init.scope"};
  for (const std::string_view level : split(name, '/')) {
    const std::string lower = lower_case(level);
    const auto has_in_capitals = [&](const char* type) { return lower.ends_with(type) && !level.ends_with(type); };
    if ((lower != level && is_among(kOfSystemd, lower)) ||
        std::ranges::any_of(std::array{".slice", ".scope", ".service"}, has_in_capitals))
      return bad_input(
          fmt::format("{} is not {} to systemd; write it in small letters", in_quotes(level), in_quotes(lower)));
  }
  return {};
}

// A name may have capitals and spaces, like "PCIe PME". Commas separate the names of a shared interrupt.
Result<void> check_interrupt_pattern(std::string_view pattern) {
  const std::vector<std::string_view> parts = words(pattern);
  const bool has_comma = pattern.find(',') < pattern.find('[') ||
                         pattern.substr(pattern.rfind(']') + 1).find(',') != std::string_view::npos;
  const auto ends_a_pattern = [](std::string_view word) { return word.size() > 1 && word.ends_with('*'); };
  if (has_comma || pattern.find_first_of(";|") != std::string_view::npos ||
      std::any_of(parts.begin(), parts.end() - 1, ends_a_pattern))
    return bad_input(in_quotes(pattern) + kSeveralItems);
  if (pattern.starts_with('^') || pattern.ends_with('$') || pattern.starts_with(".*") || pattern.ends_with("-.*"))
    return bad_input(in_quotes(pattern) + R"( is a regular expression; write a shell's pattern, like "ice-*")");
  if (pattern.find_first_not_of("0123456789- ") == std::string_view::npos)
    return bad_input(in_quotes(pattern) +
                     " is a number, which may change at each boot; write the interrupt's name in /proc/interrupts");
  return {};
}

Result<void> check_finding_id(std::string_view id) {
  TRY(check_is_one(id));
  if (is_word_of(id, kSmallLetters)) return {};
  return bad_input(in_quotes(id) + R"( is no finding's id; write it as doctor prints it, like "split-core")");
}

}  // namespace coreward
