#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "topology/cpu_set.h"
#include "topology/membership.h"
#include "topology/process.h"

namespace coreward {

struct Thread {
  Process stat;  // only `pid` is set, unless it may run on a CPU of interest
  CpuSet allowed;
};

struct Task {
  Process process;
  Membership cgroups;
  std::vector<Thread> threads;                    // the main one first; never empty
  std::optional<std::uint64_t> rss_file_bytes{};  // the resident part of the files that it maps

  const CpuSet& allowed() const { return threads.front().allowed; }
  // Whether an operator can take it off a CPU. A kernel worker that is bound to no CPU follows the workqueue mask.
  bool is_movable() const { return !process.is_bound || is_unbound_worker(); }
  bool is_unbound_worker() const { return process.is_kernel_thread && process.name.starts_with("kworker/u"); }
  // Whether it has the name of a part of Kata or gVisor that runs the workload.
  bool is_sandbox_runtime() const;
  // "sshd (812)", printable.
  std::string label() const;
};

// Every process but this one, by id. It fails where others' processes cannot be seen.
Result<std::vector<Task>> read_tasks(const Root& root, const CpuSet& of_interest);

}  // namespace coreward
