#include "policy/advice/usage.h"

#include <algorithm>

#include <fmt/format.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// Any known figure is higher than an unknown one, which is how optionals compare.
Figures higher_of(const Figures& a, const Figures& b) {
  return {.memory = std::max(a.memory, b.memory), .cpu = std::max(a.cpu, b.cpu), .pids = std::max(a.pids, b.pids)};
}

Figures peak_of(const Peaks& peaks, const std::string& cgroup) {
  const auto found = peaks.cgroups.find(cgroup);
  return found == peaks.cgroups.end() ? Figures() : found->second;
}

bool is_clearly_higher(const Figures& now, const Figures& earlier) {
  return std::ranges::any_of(kMeasures, [&](const Measure& measure) {
    const Figure& before = earlier.*measure.figure;
    return now.*measure.figure > (before ? Figure(*before + *before / 20) : std::nullopt);
  });
}

std::uint64_t next_step(std::uint64_t amount, std::uint64_t step) { return (amount + step - 1) / step * step; }

}  // namespace

std::string Measure::shown(const Figures& figures) const {
  const Figure& value = figures.*figure;
  if (!value) return "-";
  return limit == Kind::kMemory ? human_bytes(*value) : fmt::format("{}{}", *value, limit == Kind::kPids ? "" : "m");
}

std::uint64_t figure_of(const MaybeSetting<Quantity>& amount, const Measure& measure) {
  if (!amount) return 0;
  const Quantity& quantity = amount->value;
  return static_cast<std::uint64_t>(measure.limit == Kind::kCpuWeight ? quantity.milli_value() : quantity.value());
}

Usage NodeUsage::pods() const {
  if (cgroups.empty() || cgroups.back().role != Role::kPods) return {};
  return static_cast<const Usage&>(cgroups.back());
}

Peaks raise_peaks(NodeUsage& usage, const Peaks& earlier) {
  usage.host.peak = higher_of(usage.host.used, earlier.host);
  Peaks peaks{.host = usage.host.peak};
  for (CgroupUsage& cgroup : usage.cgroups) {
    cgroup.peak = higher_of(cgroup.used, peak_of(earlier, cgroup.path));
    peaks.cgroups[cgroup.path] = cgroup.peak;
  }
  return peaks;
}

bool has_clearly_risen(const Peaks& peaks, const Peaks& earlier) {
  return is_clearly_higher(peaks.host, earlier.host) || std::ranges::any_of(peaks.cgroups, [&](const auto& entry) {
           return is_clearly_higher(entry.second, peak_of(earlier, entry.first));
         });
}

Figures highest_use(const Usage& use) { return higher_of(use.used, use.peak); }

Figures recommend_reservation(const Figures& use) {
  // The kernel has memory of its own, which it charges to no cgroup.
  constexpr std::uint64_t kKernelBytes = std::uint64_t{128} << 20;
  constexpr std::uint64_t kMemoryStep = std::uint64_t{64} << 20;
  Figures enough;
  // The margins are for what happens between two samples. Tasks come in bursts, and spare ids cost pods nothing.
  if (use.memory) enough.memory = next_step(*use.memory + *use.memory / 4 + kKernelBytes, kMemoryStep);
  if (use.cpu) enough.cpu = next_step(std::max<std::uint64_t>(*use.cpu + *use.cpu / 4, 1), 100);
  if (use.pids) enough.pids = next_step(std::max<std::uint64_t>(2 * *use.pids, 1), 1000);
  return enough;
}

std::string in_prose(const Figures& figures) {
  std::vector<std::string> parts;
  if (figures.memory) parts.push_back(kMemoryMeasure.shown(figures) + " of memory");
  if (figures.cpu) parts.push_back(kCpuMeasure.shown(figures) + " of CPU");
  if (figures.pids) parts.push_back(kPidsMeasure.shown(figures) + " process ids");
  if (parts.size() < 2) return parts.empty() ? "" : parts.front();
  return fmt::format("{} and {}", fmt::join(parts.begin(), parts.end() - 1, ", "), parts.back());
}

}  // namespace coreward
