#include "agent/diagnose/facts/tasks.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

Result<std::vector<int>> ids_in(const Root& root, const std::string& folder) {
  std::vector<int> ids;
  for (const DirectoryEntry& entry : TRY(root.list_if_present(folder))) {
    if (const std::optional<int> id = parse_integer<int>(entry.name)) ids.push_back(*id);
  }
  std::ranges::sort(ids);
  return ids;
}

// Returns nothing if the process has exited, which is no error.
Result<std::optional<Task>> read_task(const Root& root, int pid, const CpuSet& of_interest) {
  const std::optional<Process> process = TRY(find_process(root, pid));
  if (!process || (process->has_exited && process->threads <= 1)) return std::nullopt;
  // Guessing the root cgroup instead would make doctor's fix move a container's process off its own CPUs.
  const std::optional<std::string> cgroups = TRY(read_process_file(root, pid, "cgroup"));
  const std::string status = TRY(read_process_file(root, pid, "status")).value_or("");
  std::optional<CpuSet> allowed = parse_allowed_cpus(status);
  if (!allowed || !cgroups) return std::nullopt;
  Task task{.process = *process, .cgroups = parse_membership(*cgroups), .threads = {{*process, std::move(*allowed)}}};
  if (const std::optional<std::uint64_t> kibibytes = number_after(status, "RssFile:"))
    task.rss_file_bytes = *kibibytes * 1024;
  if (process->threads == 1) return task;

  for (const int id : TRY(ids_in(root, fmt::format("/proc/{}/task", pid)))) {
    if (id == pid) continue;
    const auto read = [&](const char* name) {
      return read_process_file(root, pid, fmt::format("task/{}/{}", id, name));
    };
    std::optional<CpuSet> cpus = parse_allowed_cpus(TRY(read("status")).value_or(""));
    if (!cpus) continue;
    std::optional<Process> stat = Process();
    if (cpus->intersects(of_interest)) stat = parse_stat(TRY(read("stat")).value_or(""));
    if (!stat) continue;
    stat->pid = id;
    task.threads.push_back({std::move(*stat), std::move(*cpus)});
  }
  return task;
}

}  // namespace

// gVisor starts its processes through /proc/self/exe, so they are named "exe".
bool Task::is_sandbox_runtime() const {
  constexpr std::array kPrefixes{"qemu", "cloud-hyperviso", "firecracker", "stratovirt", "runsc", "gvisor"};
  return process.name == "exe" || cgroups.path.find("/kata_") != std::string::npos ||
         std::ranges::any_of(kPrefixes, [&](const char* one) { return process.name.starts_with(one); });
}

std::string Task::label() const { return fmt::format("{} ({})", printable(process.name), process.pid); }

Result<std::vector<Task>> read_tasks(const Root& root, const CpuSet& of_interest) {
  std::vector<Task> tasks;
  for (const int pid : TRY(ids_in(root, "/proc"))) {
    if (root.is_live() && pid == ::getpid()) continue;
    if (std::optional<Task> task = TRY(read_task(root, pid, of_interest))) tasks.push_back(std::move(*task));
  }
  // If PID 1 is missing, /proc is mounted with hidepid and hides other users' processes.
  if (tasks.empty() || (root.is_live() && tasks.front().process.pid != 1))
    return system_failure("/proc does not show the node's processes");
  return tasks;
}

}  // namespace coreward
