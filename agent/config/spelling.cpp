#include "agent/config/spelling.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

#include <fmt/core.h>

namespace coreward {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == b[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

bool is_slip_for(std::string_view typed, std::string_view known) {
  constexpr std::size_t kMostEdits = 2;
  constexpr std::size_t kLongestName = 100;
  const auto letters_of = [](std::string_view name) {
    std::string letters;
    for (const char letter : name.substr(0, kLongestName)) {
      const auto byte = static_cast<unsigned char>(letter);
      if (std::isalnum(byte) != 0) letters += static_cast<char>(std::tolower(byte));
    }
    return letters;
  };
  const std::string ours = letters_of(known);
  const std::string theirs = letters_of(typed);
  // A short name is two edits away from too many others.
  const std::size_t allowed = std::min(kMostEdits, ours.size() / 5);
  return !ours.empty() && std::max(ours.size(), theirs.size()) - std::min(ours.size(), theirs.size()) <= allowed &&
         edit_distance(theirs, ours) <= allowed;
}

Result<bool> parse_boolean(std::string_view text) {
  std::string lower(trim(text));
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const std::string_view yes : {"true", "t", "1", "yes", "y", "on"}) {
    if (lower == yes) return true;
  }
  for (const std::string_view no : {"false", "f", "0", "no", "n", "off"}) {
    if (lower == no) return false;
  }
  return bad_input(in_quotes(text) + " is not a boolean; write true or false");
}

Result<Quantity> parse_amount(std::string_view text) {
  const Quantity amount = TRY(Quantity::parse(trim(text)));
  if (amount < Quantity()) return bad_input(in_quotes(text) + " is negative; write 0 or more");
  return amount;
}

Result<EvictionThreshold> parse_threshold(std::string_view text) {
  text = trim(text);
  if (!text.ends_with('%')) {
    const Quantity bytes = TRY(Quantity::parse(text));
    if (bytes <= Quantity()) return bad_input(in_quotes(text) + " is not above 0; write 0% for no threshold");
    return EvictionThreshold{bytes};
  }
  if (text == "100%") return EvictionThreshold{};
  float percent = 0;
  const char* const last = &text.back();
  const auto [end, error] = std::from_chars(text.data(), last, percent);
  if (error != std::errc{} || end != last || !(percent >= 0 && percent <= 100)) {
    return bad_input(in_quotes(text) + " is not a percentage; write one from 0% to 100%");
  }
  return EvictionThreshold{Quantity(), percent / 100};
}

std::string threshold_text(const EvictionThreshold& threshold) {
  if (threshold.bytes != Quantity()) return threshold.bytes.str();
  if (threshold.fraction == 1) return "100.0%";
  // Multiplying does not always undo the division, but a neighbour of the product does.
  const float product = threshold.fraction * 100;
  std::string shortest;
  for (const float percent : {product, std::nextafter(product, 0.0F), std::nextafter(product, 100.0F)}) {
    std::string text = fmt::format("{}%", percent);
    if (percent / 100 == threshold.fraction && (shortest.empty() || text.size() < shortest.size())) {
      shortest = std::move(text);
    }
  }
  return shortest.empty() ? fmt::format("{}%", product) : shortest;
}

std::string reserved_memory_text(const ReservedMemory& reserved) {
  std::string text;
  for (const auto& [node, limits] : reserved) {
    text += fmt::format("{}{}:", text.empty() ? "" : ";", node);
    for (const auto& [resource, amount] : limits)
      text += fmt::format("{}{}={}", text.ends_with(':') ? "" : ",", resource, amount.str());
  }
  return text;
}

std::vector<std::string_view> enforced_names(const KubeletSettings& settings) {
  std::vector<std::string_view> found;
  if (settings.enforce_pods.value) found.emplace_back("pods");
  for (const ReservationNames& names : kReservationNames) {
    const Enforcement enforcement = (settings.*names.member).enforcement.value;
    if (enforcement == Enforcement::kAll) found.push_back(names.enforced);
    if (enforcement == Enforcement::kCompressible) found.push_back(names.compressible);
  }
  if (found.empty()) found.emplace_back("none");
  return found;
}

std::vector<std::string_view> cpu_option_names(const CpuOptions& options) {
  std::vector<std::string_view> found;
  for (const auto& option : kCpuOptionNames) {
    if (options.*option.value) found.push_back(option.name);
  }
  return found;
}

Result<void> check_cpu_options(const CpuOptions& options) {
  constexpr std::array kConflicts{
      std::pair(&CpuOptions::full_pcpus_only, &CpuOptions::distribute_across_cores),
      std::pair(&CpuOptions::distribute_across_numa, &CpuOptions::distribute_across_cores),
      std::pair(&CpuOptions::align_by_uncore_cache, &CpuOptions::distribute_across_cores),
      std::pair(&CpuOptions::align_by_uncore_cache, &CpuOptions::distribute_across_numa),
  };
  for (const auto& [one, other] : kConflicts) {
    if (options.*one && options.*other) {
      return bad_input(fmt::format("{} and {} conflict; keep one", spelling_of(kCpuOptionNames, one),
                                   spelling_of(kCpuOptionNames, other)));
    }
  }
  return {};
}

}  // namespace coreward
