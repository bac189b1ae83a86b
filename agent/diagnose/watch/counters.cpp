#include "agent/diagnose/watch/counters.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "topology/base/text.h"

namespace coreward {

Result<CpuCounters> parse_counters(std::string_view table, int cpu) {
  const std::vector<std::string_view> lines = split(table, '\n');
  const std::vector<std::string_view> headings = words(lines.front());
  const auto heading = std::ranges::find(headings, fmt::format("CPU{}", cpu));
  if (heading == headings.end()) return system_failure(fmt::format("it has no column for CPU {}", cpu));
  CpuCounters counters;
  for (const std::string_view line : lines) {
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = words(line.substr(colon + 1));
    // A row such as ERR has one count for the whole machine.
    if (fields.size() < headings.size()) continue;
    const auto count = parse_integer<std::uint64_t>(fields[static_cast<std::size_t>(heading - headings.begin())]);
    if (!count) continue;
    counters.push_back(
        {.name = std::string(trim(line.substr(0, colon))),
         .description = fmt::format("{}", fmt::join(fields.begin() + std::ssize(headings), fields.end(), " ")),
         .count = static_cast<std::uint32_t>(*count)});
  }
  return counters;
}

CpuCounters risen_between(const CpuCounters& before, CpuCounters after) {
  std::map<std::string_view, std::uint32_t> earlier;
  for (const CpuCounter& counter : before) earlier[counter.name] = counter.count;
  for (CpuCounter& counter : after) {
    // The kernel's counts wrap at 32 bits. A fall that is too far for that means that the interrupt was set up anew.
    const std::uint32_t rise = counter.count - earlier[counter.name];
    if (counter.count >= earlier[counter.name] || rise < 1U << 31) counter.count = rise;
  }
  std::erase_if(after, [](const CpuCounter& counter) { return counter.count == 0; });
  std::ranges::stable_sort(after, std::greater(), &CpuCounter::count);
  return after;
}

}  // namespace coreward
