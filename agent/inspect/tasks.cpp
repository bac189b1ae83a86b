#include "agent/inspect/tasks.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

bool is_unreadable(const Result<std::string>& file) {
  return !file && !is_absent(file.error()) && file.error().error_number != ESRCH;
}

std::vector<int> ids_in(const Root& root, const std::string& folder) {
  std::vector<int> ids;
  for (const std::string& name : root.subdirectories(folder)) {
    if (const std::optional<int> id = parse_integer<int>(name)) ids.push_back(*id);
  }
  std::ranges::sort(ids);
  return ids;
}

// Returns nothing if the process has exited, which is no error.
Result<std::optional<Task>> read_task(const Root& root, int pid, const CpuSet& of_interest) {
  const std::string folder = fmt::format("/proc/{}", pid);
  const std::optional<Process> process = read_process(root, pid);
  if (!process || (process->has_exited && process->threads <= 1)) return std::nullopt;
  const Result<std::string> status = root.read(folder + "/status");
  const Result<std::string> cgroups = root.read(folder + "/cgroup");
  // Guessing the root cgroup instead would make doctor's fix move a container's process off its own CPUs.
  if (is_unreadable(cgroups)) return system_failure("cannot read " + folder + "/cgroup");
  if (is_unreadable(status)) return system_failure("cannot read " + folder + "/status");
  std::optional<CpuSet> allowed = parse_allowed_cpus(status);
  if (!allowed || !cgroups) return std::nullopt;
  Task task{.process = *process, .cgroups = parse_membership(*cgroups), .threads = {{*process, std::move(*allowed)}}};
  if (process->threads == 1) return task;

  for (const int id : ids_in(root, folder + "/task")) {
    const std::string own = fmt::format("{}/task/{}", folder, id);
    std::optional<CpuSet> cpus = id == pid ? std::nullopt : parse_allowed_cpus(root.read(own + "/status"));
    if (!cpus) continue;
    std::optional<Process> stat =
        cpus->intersects(of_interest) ? parse_stat(root.read(own + "/stat").value_or("")) : Process();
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

Membership parse_membership(std::string_view text) {
  std::map<std::string_view, std::string_view> by_controller;
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    std::string_view path = line.substr(second + 1);
    // Seen from inside a cgroup namespace, a path may lead out of the mount.
    if (!path.starts_with('/') || path == "/" || (std::string(path) + "/").find("/../") != std::string::npos) path = "";
    for (const std::string_view name : split(line.substr(first + 1, second - first - 1), ','))
      by_controller[name] = path;
  }
  const auto path_for = [&](std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      if (const auto found = by_controller.find(name); found != by_controller.end()) return std::string(found->second);
    }
    return std::string();
  };
  return {.path = path_for({"name=systemd", "pids", ""}),
          .cpuset = path_for({"cpuset", ""}),
          .memory = path_for({"memory", ""}),
          .pids = path_for({"pids", ""})};
}

Result<std::vector<Task>> read_tasks(const Root& root, const CpuSet& of_interest) {
  std::vector<Task> tasks;
  for (const int pid : ids_in(root, "/proc")) {
    if (root.is_live() && pid == ::getpid()) continue;
    if (std::optional<Task> task = TRY(read_task(root, pid, of_interest))) tasks.push_back(std::move(*task));
  }
  // If PID 1 is missing, /proc is mounted with hidepid and hides other users' processes.
  if (tasks.empty() || (root.is_live() && tasks.front().process.pid != 1))
    return system_failure("/proc does not show the node's processes");
  return tasks;
}

}  // namespace coreward
