#include "agent/inputs/kubelet/setting_names.h"

#include <cmath>
#include <utility>

#include <fmt/core.h>

namespace coreward {

Result<Quantity> parse_amount(std::string_view text) {
  const Quantity amount = TRY(Quantity::parse(trim(text)));
  if (amount < Quantity()) return bad_input(in_quotes(text) + " is negative; write 0 or more");
  return amount;
}

std::string threshold_text(const EvictionThreshold& threshold) {
  if (threshold.bytes != Quantity()) return threshold.bytes.str();
  if (threshold.fraction == 1) return "100.0%";
  // Rounding means that fraction * 100 does not always divide back to the same float, but one of its neighbours does.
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
