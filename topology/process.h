#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "topology/base/root.h"
#include "topology/cpu_set.h"

namespace coreward {

// What /proc/PID/stat says of a process or a thread.
struct Process {
  int pid = 0;
  std::string name;
  bool is_kernel_thread = false;
  bool has_exited = false;
  bool is_stopped = false;        // by a signal
  std::uint64_t start_ticks = 0;  // hundredths of a second after boot
  bool is_bound = false;          // the kernel refuses to change its affinity
  bool is_realtime = false;
  bool has_run = false;  // it has used CPU time, or is runnable now
  int threads = 1;
  std::optional<int> last_cpu{};
};

// The text of /proc/PID/`name`. Nothing if the process has ended; any other failure is an error.
Result<std::optional<std::string>> read_process_file(const Root& root, int pid, std::string_view name);
// Nothing if the process has ended; any other failure is an error.
Result<std::optional<Process>> find_process(const Root& root, int pid);
// Returns nothing on any failure, so use it only where no decision depends on the process being absent.
std::optional<Process> read_process(const Root& root, int pid);

struct ProcessList {
  std::vector<Process> found{};
  Result<void> is_complete{};  // an error says why some processes may be missing
};
// The processes that have not exited, less the kernel's threads.
ProcessList list_processes(const Root& root);

std::optional<Process> parse_stat(std::string_view stat);
// From /proc/PID/status. Nothing if that could not be read.
std::optional<CpuSet> parse_allowed_cpus(const Result<std::string>& status_file);
// From /proc/PID/status: whether the process is in a PID namespace below ours, as a container's are.
bool is_in_pid_namespace(std::string_view status_file);
// How many threads the machine has, of all processes and of the kernel. Nothing if a capture lacks the file.
Result<std::optional<std::uint64_t>> count_all_threads(const Root& root);
// The affinity of a process on this machine, without offline CPUs, in one system call. Empty if it has exited.
CpuSet live_affinity_of(int pid);
// Zeroes the fields that parse_stat ignores, because some hold memory addresses that a snapshot must not reveal.
std::string redact_stat(std::string_view stat);

}  // namespace coreward
