#include "agent/inputs/node/unit_values.h"

#include <array>
#include <cmath>

#include "topology/base/text.h"

namespace coreward::systemd_values {
namespace {

// Takes "12" or "12.5" off the front of the text.
std::optional<long double> take_decimal(std::string_view& text) {
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  text = trim(text.substr(number.size()));
  const std::vector<std::string_view> parts = split(number, '.');
  const std::string_view decimals = parts.size() == 2 ? parts[1] : std::string_view();
  const auto whole = parse_integer<std::uint64_t>(parts[0]);
  const auto fraction = decimals.empty() ? std::optional<std::uint64_t>(0) : parse_integer<std::uint64_t>(decimals);
  if (!whole || !fraction || parts.size() > 2) return std::nullopt;
  return static_cast<long double>(*whole) +
         static_cast<long double>(*fraction) / std::pow(10.0L, static_cast<long double>(decimals.size()));
}

}  // namespace

std::optional<std::uint64_t> bytes(std::string_view text) {
  constexpr std::string_view kSuffixes = "BKMGTPE";
  long double sum = 0;
  // Each part has a smaller unit than the one before it.
  for (std::size_t last = kSuffixes.size(); !text.empty();) {
    const std::optional<long double> number = take_decimal(text);
    const std::size_t power = text.empty() ? 0 : kSuffixes.find(text.front());
    if (!number || power >= last) return std::nullopt;
    if (!text.empty()) text = trim(text.substr(1));
    sum += std::ldexp(*number, 10 * static_cast<int>(power));
    last = power;
  }
  return sum < std::ldexp(1.0L, 64) ? std::optional(static_cast<std::uint64_t>(sum)) : std::nullopt;
}

std::optional<double> share(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, int>, 3> kSigns{{{"%", 100}, {"\u2030", 1000}, {"\u2031", 10'000}}};
  const std::optional<long double> number = take_decimal(text);
  for (const auto& [sign, whole] : kSigns) {
    if (number && text == sign && *number <= whole) return static_cast<double>(*number / whole);
  }
  return std::nullopt;
}

std::optional<CpuSet> cpus(std::string_view text) {
  CpuSet all;
  for (const std::string_view word : words(text, ",\"'")) {
    const Result<CpuSet> range = CpuSet::parse(word);
    if (!range) return std::nullopt;
    all |= *range;
  }
  return all;
}

}  // namespace coreward::systemd_values
