#include "agent/inputs/kubelet/kubelet_process.h"

#include <ctime>

#include <fmt/core.h>

#include "topology/base/text.h"
#include "topology/process.h"

namespace coreward {
namespace {

using Clock = std::chrono::system_clock;
using Ticks = std::chrono::duration<std::uint64_t, std::centi>;

// Any user can name a process kubelet, and a pod can run a nested cluster, even in the host's PID namespace. The node's
// own kubelet runs as root, outside kubepods, in the host's PID namespace.
Result<bool> is_host_process(const Root& root, int pid) {
  if (TRY(read_process_file(root, pid, "cgroup")).value_or("").find("kubepods") != std::string::npos) return false;
  const std::string status = TRY(read_process_file(root, pid, "status")).value_or("");
  return !is_in_pid_namespace(status) && number_after(status, "Uid:") == std::uint64_t{0};
}

// The same programs also answer `kubelet --version` and `microshift healthcheck`.
bool runs_a_kubelet(const KubeletProcess& process) {
  if (!process.command) return true;
  const std::vector<std::string>& command = *process.command;
  if (process.name == "microshift") return is_among(command, "run");
  return !is_among(command, "--version") && !is_among(command, "--help");
}

// Rounded up, so that a file written just before the kubelet started never looks newer than the kubelet.
std::optional<Clock::time_point> boot_time(const Root& root) {
  if (!root.is_live()) {
    const std::optional<std::uint64_t> seconds = number_after(root.attribute("/proc/stat").value_or(""), "btime");
    return seconds ? std::optional(Clock::from_time_t(static_cast<std::uint32_t>(*seconds + 1))) : std::nullopt;
  }
  timespec uptime{};
  ::clock_gettime(CLOCK_BOOTTIME, &uptime);
  return Clock::now() - std::chrono::seconds(uptime.tv_sec) - std::chrono::nanoseconds(uptime.tv_nsec) +
         std::chrono::milliseconds(10);
}

}  // namespace

KubeletProcess describe_kubelet_process(const Root& root, int pid) {
  const Process found = read_process(root, pid).value_or(Process());
  KubeletProcess process{.pid = pid, .name = found.name, .command = {}, .unit = "", .start_ticks = found.start_ticks};
  // It is empty for a moment while a process starts or exits.
  if (const std::optional<std::string> line = root.attribute(fmt::format("/proc/{}/cmdline", pid));
      line && !line->empty()) {
    const std::vector<std::string_view> arguments = split(*line, '\0');
    process.command.emplace(arguments.begin(), arguments.end());
  }
  const std::string cgroups = root.attribute(fmt::format("/proc/{}/cgroup", pid)).value_or("");
  for (const std::string_view line : split(cgroups, '\n')) {
    for (const std::string_view level : split(line, '/')) {
      if (level.ends_with(".service")) process.unit = level;
    }
  }
  return process;
}

Result<std::optional<KubeletRun>> search_for_kubelet(const Root& root, const std::optional<KubeletRun>& known) {
  if (known) {
    const std::optional<Process> process = TRY(find_process(root, known->pid));
    if (process && !process->has_exited && process->start_ticks == known->start_ticks) return known;
  }
  std::optional<KubeletRun> oldest;
  ProcessList processes = list_processes(root);
  for (const Process& process : processes.found) {
    if (!is_among(kKubeletNames, process.name)) continue;
    const Result<bool> is_hosts = is_host_process(root, process.pid);
    if (!is_hosts) processes.is_complete = Failure(is_hosts.error());
    if (!is_hosts.value_or(false) || !runs_a_kubelet(describe_kubelet_process(root, process.pid))) continue;
    if (!oldest || process.start_ticks < oldest->start_ticks) oldest = {process.pid, process.start_ticks};
  }
  if (!oldest) TRY(processes.is_complete);
  return oldest;
}

std::optional<KubeletRun> find_kubelet(const Root& root, const std::optional<KubeletRun>& known) {
  return search_for_kubelet(root, known).value_or(known);
}

std::optional<std::string> changed_since_start(const Root& root, const KubeletRun& run,
                                               const std::vector<std::string>& files) {
  const std::optional<Clock::time_point> boot = boot_time(root);
  if (!boot) return std::nullopt;
  for (const std::string& file : files) {
    const Result<Clock::time_point> modified = root.modified(file);
    // A time in the future means only that the clock was set back, as on a node with no real-time clock.
    if (!modified || *modified <= *boot || *modified > Clock::now()) continue;
    if (std::chrono::ceil<Ticks>(*modified - *boot) > Ticks(run.start_ticks)) return file;
  }
  return std::nullopt;
}

}  // namespace coreward
