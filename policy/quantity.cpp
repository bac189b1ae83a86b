#include "policy/quantity.h"

#include <algorithm>
#include <limits>
#include <optional>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::int64_t kNanosPerUnit = 1'000'000'000;
constexpr std::int64_t kNanosPerMilli = 1'000'000;
constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
constexpr __int128_t kLargestNanos = __int128_t{kLargest} * kNanosPerUnit;

// A suffix multiplies by 1024^kibi * 10^decimal.
struct Scale {
  int kibi = 0;
  std::int64_t decimal = 0;
};

std::optional<Scale> parse_suffix(std::string_view suffix) {
  constexpr std::string_view kBinary = "KMGTPE";
  constexpr std::string_view kDecimal = "num kMGTPE";
  if (suffix.empty()) return Scale{};
  if (suffix.size() == 2 && suffix[1] == 'i' && has_part(kBinary, suffix[0])) {
    return Scale{static_cast<int>(kBinary.find(suffix[0])) + 1, 0};
  }
  if (suffix.size() == 1 && suffix != " " && has_part(kDecimal, suffix[0])) {
    return Scale{0, 3 * static_cast<std::int64_t>(kDecimal.find(suffix[0])) - 9};
  }
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  const bool plus = suffix.substr(1).starts_with('+') && !suffix.substr(1).starts_with("+-");
  const std::optional<int> exponent = parse_integer<int>(suffix.substr(plus ? 2 : 1));
  return exponent ? std::optional(Scale{0, *exponent}) : std::nullopt;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// This works on decimal digits, because a long fraction times 2^60 fits no integer type.
void multiply_by_1024(std::string& digits) {
  int carry = 0;
  for (std::size_t i = digits.size(); i-- > 0;) {
    carry += (digits[i] - '0') * 1024;
    digits[i] = static_cast<char>('0' + carry % 10);
    carry /= 10;
  }
  if (carry != 0) digits.insert(0, std::to_string(carry));
}

// digits * 10^exponent, rounded up; nothing if that is too large.
std::optional<__int128_t> scaled(std::string_view digits, std::int64_t exponent) {
  const auto dropped = std::min(digits.size(), static_cast<std::size_t>(std::max<std::int64_t>(-exponent, 0)));
  __int128_t value = 0;
  for (const char digit : digits.substr(0, digits.size() - dropped)) {
    value = value * 10 + (digit - '0');
    if (value > kLargestNanos) return std::nullopt;
  }
  if (digits.find_first_not_of('0', digits.size() - dropped) != std::string_view::npos) ++value;
  for (; exponent > 0 && value != 0 && value <= kLargestNanos; --exponent) value *= 10;
  return value <= kLargestNanos ? std::optional(value) : std::nullopt;
}

std::int64_t divide_up(__int128_t nanos, std::int64_t divisor) {
  const __int128_t quotient = nanos / divisor + (nanos % divisor > 0 ? 1 : 0);
  return static_cast<std::int64_t>(std::clamp<__int128_t>(quotient, -kLargest, kLargest));
}

}  // namespace

Quantity Quantity::whole(std::int64_t units) { return Quantity(__int128_t{units} * kNanosPerUnit); }

Result<Quantity> Quantity::parse(std::string_view text) {
  std::string_view rest = text;
  const bool negative = rest.starts_with('-');
  if (negative || rest.starts_with('+')) rest.remove_prefix(1);
  std::string digits(take_digits(rest));
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = take_digits(rest);
  }
  const std::optional<Scale> scale = parse_suffix(rest);
  if (text.empty() || !scale) {
    return bad_input(in_quotes(text) +
                     " is not a quantity; write a number and at most one suffix, such as 500m, 2, 100Mi or 1G");
  }

  digits += fraction;
  for (int i = 0; i < scale->kibi; ++i) multiply_by_1024(digits);
  std::optional<__int128_t> nanos = scaled(digits, scale->decimal + 9 - static_cast<std::int64_t>(fraction.size()));
  // Kubernetes caps a quantity with a binary suffix at the largest value instead of refusing it.
  if (!nanos && scale->kibi > 0) nanos = kLargestNanos;
  if (!nanos) return bad_input(in_quotes(text) + " is too large a quantity; it must fit in 64 bits");
  return Quantity(negative ? -*nanos : *nanos);
}

std::int64_t Quantity::value() const { return divide_up(nanos_, kNanosPerUnit); }

std::int64_t Quantity::milli_value() const { return divide_up(nanos_, kNanosPerMilli); }

std::string Quantity::str() const {
  if (nanos_ % kNanosPerMilli != 0) return fmt::format("{}n", nanos_);
  if (nanos_ % kNanosPerUnit != 0) return fmt::format("{}m", nanos_ / kNanosPerMilli);
  __int128_t units = nanos_ / kNanosPerUnit;
  const char* suffix = "";
  // Below 1Mi a number is more likely a count of processes than of bytes.
  if (units != 0 && units % (1 << 20) == 0) {
    for (const char* larger : {"Ki", "Mi", "Gi", "Ti"}) {
      if (units % 1024 != 0) break;
      units /= 1024;
      suffix = larger;
    }
  }
  return fmt::format("{}{}", units, suffix);
}

}  // namespace coreward
