#include "topology/process.h"

#include <algorithm>
#include <array>
#include <bit>

#include <fmt/core.h>
#include <sched.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// Fields are counted from after the process's name, because the name may contain spaces and brackets.
enum Field : std::size_t {
  kState = 0,
  kFlags = 6,
  kUserTime = 11,
  kSystemTime = 12,
  kThreads = 17,
  kStartTime = 19,
  kProcessor = 36,
  kPolicy = 38
};
constexpr std::array kFields{kState, kFlags, kUserTime, kSystemTime, kThreads, kStartTime, kProcessor, kPolicy};

constexpr std::uint64_t kKernelThreadFlag = 0x00200000;
constexpr std::uint64_t kNoSetAffinityFlag = 0x04000000;

}  // namespace

std::optional<Process> read_process(const Root& root, int pid) {
  std::optional<Process> process = parse_stat(root.attribute(fmt::format("/proc/{}/stat", pid)).value_or(""));
  if (process) process->pid = pid;
  return process;
}

std::optional<Process> parse_stat(std::string_view stat) {
  const std::size_t open = stat.find('(');
  const std::size_t close = stat.rfind(')');
  if (close == std::string::npos || open > close) return std::nullopt;
  const std::vector<std::string_view> fields = words(stat.substr(close + 1));
  if (fields.size() <= kStartTime) return std::nullopt;
  const auto number = [&](Field field) {
    return field < fields.size() ? parse_integer<std::uint64_t>(fields[field]).value_or(0) : 0;
  };
  Process process{.pid = parse_integer<int>(trim(stat.substr(0, open))).value_or(0),
                  .name = std::string(stat.substr(open + 1, close - open - 1)),
                  .is_kernel_thread = (number(kFlags) & kKernelThreadFlag) != 0,
                  .has_exited = fields[kState] == "Z" || fields[kState] == "X",
                  .start_ticks = number(kStartTime),
                  .is_bound = (number(kFlags) & kNoSetAffinityFlag) != 0,
                  .is_realtime = number(kPolicy) == SCHED_FIFO || number(kPolicy) == SCHED_RR,
                  .has_run = number(kUserTime) + number(kSystemTime) > 0 || fields[kState] == "R",
                  .threads = parse_integer<int>(fields[kThreads]).value_or(1)};
  const auto last_cpu = fields.size() > kProcessor ? parse_integer<unsigned>(fields[kProcessor]) : std::nullopt;
  if (last_cpu && *last_cpu < kMaxCpus) process.last_cpu = static_cast<int>(*last_cpu);
  return process;
}

std::optional<CpuSet> parse_allowed_cpus(const Result<std::string>& status_file) {
  // The key must start a line, because a process can put anything but a newline into its name.
  constexpr std::string_view kKey = "\nCpus_allowed_list:";
  const std::string status = "\n" + status_file.value_or("");
  const std::size_t found = status.find(kKey);
  if (found == std::string::npos) return std::nullopt;
  const std::size_t begin = found + kKey.size();
  Result<CpuSet> allowed = CpuSet::parse(std::string_view(status).substr(begin, status.find('\n', begin) - begin));
  return allowed ? std::optional(std::move(*allowed)) : std::nullopt;
}

CpuSet live_affinity_of(int pid) {
  std::array<std::uint64_t, kMaxCpus / 64> mask{};
  ::sched_getaffinity(pid, sizeof mask, reinterpret_cast<cpu_set_t*>(mask.data()));
  CpuSet cpus;
  for (std::size_t word = 0; word < mask.size(); ++word) {
    for (std::uint64_t bits = mask[word]; bits != 0; bits &= bits - 1)
      cpus.insert(static_cast<int>(64 * word) + std::countr_zero(bits));
  }
  return cpus;
}

std::string bare_stat(std::string_view stat) {
  const std::size_t after_name = stat.rfind(')') + 1;
  std::string bare(stat.substr(0, after_name));
  std::size_t position = 0;
  for (const std::string_view field : words(stat.substr(after_name)))
    bare.append(" ").append(std::ranges::find(kFields, static_cast<Field>(position++)) != kFields.end() ? field : "0");
  return bare + '\n';
}

}  // namespace coreward
