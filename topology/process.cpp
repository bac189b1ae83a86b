#include "topology/process.h"

#include <fmt/core.h>

#include "topology/text.h"

namespace coreward {

std::optional<Process> read_process(const Root& root, int pid) {
  // Positions after the name, which is the one field that may hold spaces and brackets.
  constexpr std::size_t kState = 0;
  constexpr std::size_t kFlags = 6;
  constexpr std::size_t kStartTime = 19;
  constexpr std::uint64_t kKernelThreadFlag = 0x00200000;

  const std::string stat = root.attribute(fmt::format("/proc/{}/stat", pid)).value_or("");
  const std::size_t open = stat.find('(');
  const std::size_t close = stat.rfind(')');
  if (close == std::string::npos || open > close) return std::nullopt;
  const std::vector<std::string_view> fields = words(std::string_view(stat).substr(close + 1));
  if (fields.size() <= kStartTime) return std::nullopt;
  return Process{pid, stat.substr(open + 1, close - open - 1),
                 (parse_integer<std::uint64_t>(fields[kFlags]).value_or(0) & kKernelThreadFlag) != 0,
                 fields[kState] == "Z" || fields[kState] == "X",
                 parse_integer<std::uint64_t>(fields[kStartTime]).value_or(0)};
}

}  // namespace coreward
