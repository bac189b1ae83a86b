#include "topology/kernel_threads.h"

#include "topology/base/text.h"

namespace coreward {
namespace {

// kthreadd, process 2, starts every other kernel thread. A kernel without CONFIG_PROC_CHILDREN does not list them.
Result<std::set<int>> candidate_ids(const Root& root) {
  std::set<int> ids;
  const auto add = [&](std::string_view name) {
    if (const std::optional<int> id = parse_integer<int>(name)) ids.insert(*id);
  };
  const std::string children = root.attribute("/proc/2/task/2/children").value_or("");
  for (const std::string_view name : words(children)) add(name);
  if (!ids.empty()) {
    ids.insert(2);
    return ids;
  }
  for (const DirectoryEntry& entry : TRY(root.list("/proc"))) add(entry.name);
  if (root.is_live() && !ids.contains(1)) return system_failure("/proc does not show the kernel's threads");
  return ids;
}

// Empty if the thread has exited.
Result<std::string> read_of(const Root& root, int pid, const char* file) {
  return TRY(read_process_file(root, pid, file)).value_or("");
}

}  // namespace

Result<std::vector<KernelThread>> read_movable_kernel_threads(const Root& root, std::set<int>& bound) {
  const std::set<int> ids = TRY(candidate_ids(root));
  std::erase_if(bound, [&](int id) { return !ids.contains(id); });
  std::vector<KernelThread> threads;
  for (const int id : ids) {
    if (bound.contains(id)) continue;
    std::optional<Process> process = parse_stat(TRY(read_of(root, id, "stat")));
    if (!process || !process->is_kernel_thread || process->has_exited) continue;
    if (process->is_bound || process->name.starts_with("irq/") ||
        TRY(read_of(root, id, "cgroup")).find("kubepods") != std::string::npos) {
      bound.insert(id);
      continue;
    }
    process->pid = id;
    std::optional<CpuSet> allowed = parse_allowed_cpus(TRY(read_of(root, id, "status")));
    if (allowed) threads.push_back({.process = *std::move(process), .allowed = *std::move(allowed)});
  }
  return threads;
}

bool has_new_kernel_thread(const Root& root, std::set<int>& bound, const std::set<int>& movable) {
  const Result<std::set<int>> ids = candidate_ids(root);
  return !ids || std::ranges::any_of(*ids, [&](int id) {
    const std::optional<Process> process =
        bound.contains(id) || movable.contains(id) ? std::nullopt : read_process(root, id);
    if (process && process->is_bound) bound.insert(id);
    return process && process->is_kernel_thread && !process->is_bound;
  });
}

}  // namespace coreward
