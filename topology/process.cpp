#include "topology/process.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <set>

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

// Kernel threads are most of the processes on a large machine. One file lists them, which saves a read for each.
std::set<std::string> kernel_thread_ids(const Root& root) {
  const std::optional<Process> parent = read_process(root, 2);
  if (!parent || !parent->is_kernel_thread) return {};
  const std::string children = root.attribute("/proc/2/task/2/children").value_or("");
  std::set<std::string> ids;
  for (const std::string_view id : words(children)) ids.emplace(id);
  return ids;
}

}  // namespace

Result<std::optional<std::string>> read_process_file(const Root& root, int pid, std::string_view name) {
  Result<std::string> text = root.read(fmt::format("/proc/{}/{}", pid, name));
  // A process that ends while its file is open answers ESRCH.
  if (!text && text.error().error_number == ESRCH) return std::nullopt;
  return if_present(std::move(text));
}

Result<std::optional<Process>> find_process(const Root& root, int pid) {
  const std::optional<std::string> stat = TRY(read_process_file(root, pid, "stat"));
  if (!stat) return std::nullopt;
  std::optional<Process> process = parse_stat(*stat);
  if (!process) return system_failure(root.display(fmt::format("/proc/{}/stat", pid)) + " describes no process");
  process->pid = pid;
  return process;
}

std::optional<Process> read_process(const Root& root, int pid) {
  return find_process(root, pid).value_or(std::nullopt);
}

ProcessList list_processes(const Root& root) {
  ProcessList list;
  const Result<std::vector<DirectoryEntry>> entries = root.list("/proc");
  if (!entries) {
    // A capture need not have any processes.
    if (root.is_live() || entries.error().error_number != ENOENT) list.is_complete = Failure(entries.error());
    return list;
  }
  const std::set<std::string> kernel_threads = kernel_thread_ids(root);
  // If PID 1 is missing, /proc is not mounted, or is mounted with hidepid.
  if (root.is_live() && std::ranges::count(*entries, "1", &DirectoryEntry::name) == 0)
    list.is_complete = system_failure("/proc does not show the node's processes");
  for (const DirectoryEntry& entry : *entries) {
    const std::optional<int> pid = parse_integer<int>(entry.name);
    if (!pid || kernel_threads.contains(entry.name)) continue;
    Result<std::optional<Process>> process = find_process(root, *pid);
    if (!process && list.is_complete) list.is_complete = Failure(process.error());
    if (process && *process && !(*process)->has_exited && !(*process)->is_kernel_thread)
      list.found.push_back(**std::move(process));
  }
  return list;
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
                  .is_stopped = fields[kState] == "T",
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

bool is_in_pid_namespace(std::string_view status_file) {
  return std::ranges::any_of(split(status_file, '\n'), [](std::string_view line) {
    return line.starts_with("NSpid:") && words(line).size() > 2;
  });
}

Result<std::optional<std::uint64_t>> count_all_threads(const Root& root) {
  // The file's text is like "0.10 0.20 0.30 2/345 6789", with 345 threads.
  const std::string loadavg = TRY(root.read_if_present("/proc/loadavg")).value_or("");
  const std::vector<std::string_view> fields = words(loadavg, "/");
  return fields.size() > 4 ? parse_integer<std::uint64_t>(fields[4]) : std::nullopt;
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

std::string redact_stat(std::string_view stat) {
  const std::size_t after_name = stat.rfind(')') + 1;
  std::string redacted(stat.substr(0, after_name));
  std::size_t position = 0;
  for (const std::string_view field : words(stat.substr(after_name)))
    redacted.append(" ").append(is_among(kFields, static_cast<Field>(position++)) ? field : "0");
  return redacted + '\n';
}

}  // namespace coreward
