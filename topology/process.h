#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "topology/base/root.h"
#include "topology/cpu_set.h"

namespace coreward {

// What /proc/PID/stat says of a process or a thread.
struct Process {
  int pid = 0;
  std::string name;
  bool is_kernel_thread = false;
  bool has_exited = false;
  std::uint64_t start_ticks = 0;  // hundredths of a second after boot
  bool is_bound = false;          // the kernel refuses to change its affinity
  bool is_realtime = false;
  bool has_run = false;  // it has used CPU time, or is runnable now
  int threads = 1;
  std::optional<int> last_cpu{};
};

// Returns nothing if the process has exited, which is no error.
std::optional<Process> read_process(const Root& root, int pid);
std::optional<Process> parse_stat(std::string_view stat);
// From /proc/PID/status. Nothing if that could not be read.
std::optional<CpuSet> parse_allowed_cpus(const Result<std::string>& status_file);
// Of a process on this machine, less its offline CPUs, in one system call. Empty if it has exited.
CpuSet live_affinity_of(int pid);
// Zeroes the fields that parse_stat ignores, because some hold memory addresses that a snapshot must not reveal.
std::string bare_stat(std::string_view stat);

}  // namespace coreward
