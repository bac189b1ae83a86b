#include "cgroupfs/pinned_threads.h"

#include <cerrno>
#include <utility>

#include <fmt/core.h>

#include "cgroupfs/cgroup_files.h"
#include "topology/process.h"

namespace coreward {
namespace {

Result<std::vector<std::string>> folders_in(const Root& root, const std::string& folder) {
  const Result<std::vector<DirectoryEntry>> entries = root.list(folder);
  if (!entries && !cgroup_is_gone(entries.error()) && entries.error().error_number != ESRCH)
    return Failure(entries.error());
  std::vector<std::string> names;
  for (const DirectoryEntry& entry : entries.value_or(std::vector<DirectoryEntry>())) {
    if (entry.is_directory) names.push_back(entry.name);
  }
  return names;
}

// With its offline CPUs, so a hotplug does not make a thread look pinned. Empty if the thread has ended.
Result<CpuSet> whole_affinity_of(const Root& root, int process, int thread) {
  const std::string file = thread == process ? fmt::format("/proc/{}/status", process)
                                             : fmt::format("/proc/{}/task/{}/status", process, thread);
  const Result<std::optional<std::string>> status = root.read_if_present(file);
  if (!status && status.error().error_number != ESRCH) return Failure(status.error());
  return parse_allowed_cpus(status.value_or(std::nullopt).value_or("")).value_or(CpuSet());
}

// The system call is quicker than the file, and leaves out the CPUs that are offline at that moment.
Result<CpuSet> affinity_of(const Root& root, int process, int thread) {
  if (root.is_live()) return live_affinity_of(thread);
  return whole_affinity_of(root, process, thread);
}

// Those of the cgroup and of all below it.
Result<std::vector<int>> processes_below(const Root& root, const std::string& folder) {
  std::vector<int> processes;
  const Result<std::optional<std::string>> list = read_cgroup_file(root, folder + "/cgroup.procs");
  // A threaded cgroup has no such list, and its parent's has its processes.
  if (!list && list.error().error_number != EOPNOTSUPP) return Failure(list.error());
  const std::string text = list.value_or(std::nullopt).value_or("");
  for (const std::string_view word : words(text)) {
    if (const int id = parse_integer<int>(word).value_or(0); id > 0) processes.push_back(id);
  }
  const std::vector<std::string> children = TRY(folders_in(root, folder));
  for (const std::string& child : children)
    std::ranges::copy(TRY(processes_below(root, fmt::format("{}/{}", folder, child))), std::back_inserter(processes));
  return processes;
}

bool has_unit_tree(const Hierarchy& hierarchy) { return !hierarchy.is_v1() || hierarchy.has(Controller::kSystemd); }

// The affinities that a thread has without anybody's pinning it.
Result<std::vector<CpuSet>> plain_affinities(const Root& root, const Hierarchy& hierarchy,
                                             const std::vector<std::string>& cpusets, std::vector<CpuSet> inherited) {
  inherited.push_back(TRY(affinity_of(root, 1, 1)));
  std::vector<CpuSet> plain = inherited;
  Result<void> read_status;
  const auto add = [&](const std::string& cgroup) {
    const std::optional<CpuSet> cpus = CgroupFiles{root, hierarchy, cgroup, &read_status}.effective_cpus();
    if (!cpus || is_among(plain, *cpus)) return;
    plain.push_back(*cpus);
    for (const CpuSet& mask : inherited) plain.push_back(mask & *cpus);
  };
  add("");
  for (const std::string& cgroup : cpusets) add(cgroup);
  TRY(read_status);
  return plain;
}

}  // namespace

Result<std::vector<std::string>> list_host_units(const Root& root, const Hierarchy& hierarchy) {
  std::vector<std::string> units;
  for (std::vector<std::string> slices{""}; has_unit_tree(hierarchy) && !slices.empty();) {
    const std::string slice = std::move(slices.back());
    slices.pop_back();
    const std::vector<std::string> names = TRY(folders_in(root, hierarchy.folder(Controller::kSystemd, slice)));
    for (const std::string& name : names) {
      const bool is_unit = name.ends_with(".slice") || name.ends_with(".service") || name.ends_with(".scope") ||
                           name.ends_with(".mount");
      if (!is_unit || name == "user.slice" || name == "init.scope" || name.find("kubepods") != std::string::npos)
        continue;
      units.push_back(fmt::format("{}/{}", slice, name));
      if (name.ends_with(".slice")) slices.push_back(units.back());
    }
  }
  return units;
}

std::vector<std::string> host_cpusets_in(const Record& record) {
  std::vector<std::string> paths;
  for (const auto& [path, cgroup] : record.cgroups) {
    if (cgroup.role != Role::kPods && !is_workload(cgroup.role) && cgroup.values.contains(Attribute::kCpus))
      paths.push_back(path);
  }
  return paths;
}

Result<std::vector<PinnedThread>> find_pinned_threads(const Root& root, const Hierarchy& hierarchy,
                                                      const std::vector<std::string>& units,
                                                      const std::vector<std::string>& cpusets,
                                                      const std::vector<CpuSet>& inherited) {
  const std::vector<CpuSet> plain = TRY(plain_affinities(root, hierarchy, cpusets, inherited));
  std::vector<PinnedThread> found;
  for (const std::string& unit : units) {
    if (unit.ends_with(".slice")) continue;
    const std::vector<int> processes = TRY(processes_below(root, hierarchy.folder(Controller::kSystemd, unit)));
    for (const int process : processes) {
      std::vector<std::string> threads = TRY(folders_in(root, fmt::format("/proc/{}/task", process)));
      if (!is_among(threads, std::to_string(process))) threads.push_back(std::to_string(process));
      for (const std::string& name : threads) {
        const int id = parse_integer<int>(name).value_or(process);
        const CpuSet online_cpus = TRY(affinity_of(root, process, id));
        if (online_cpus.empty() || is_among(plain, online_cpus)) continue;
        const CpuSet cpus = TRY(whole_affinity_of(root, process, id));
        if (!cpus.empty() && !is_among(plain, cpus))
          found.push_back({.cgroup = unit, .process = process, .id = id, .cpus = cpus, .online_cpus = online_cpus});
      }
    }
  }
  if (found.empty()) return found;
  // A hotplug changes the cpusets and their threads. One that came during the search would look like a pin.
  const std::vector<CpuSet> plain_now = TRY(plain_affinities(root, hierarchy, cpusets, inherited));
  std::erase_if(found, [&](const PinnedThread& thread) {
    return is_among(plain_now, thread.cpus) ||
           whole_affinity_of(root, thread.process, thread.id).value_or(thread.cpus) != thread.cpus;
  });
  return found;
}

// The rules have read the same threads, and hold the cpusets back where that fails.
void PinKeeper::note() {
  may_be_reset_ = true;
  if (threads_) return;
  const auto find = [root = kernel_.root(), hierarchy = kernel_.hierarchy(),
                     this]() -> Result<std::vector<PinnedThread>> {
    const std::vector<std::string> units = TRY(list_host_units(root, hierarchy));
    return find_pinned_threads(root, hierarchy, units, host_cpusets_in(record_), {});
  };
  threads_ = find().value_or(std::vector<PinnedThread>());
}

std::vector<Difference> PinKeeper::restore() {
  std::vector<Difference> failures;
  if (!std::exchange(may_be_reset_, false)) return failures;
  for (const PinnedThread& thread : *threads_) {
    const CpuSet now = whole_affinity_of(kernel_.root(), thread.process, thread.id).value_or(CpuSet());
    if (now == thread.cpus || !now.includes(thread.online_cpus)) continue;
    const Result<void> set = kernel_.set_affinity(thread.id, thread.cpus);
    if (!set && set.error().error_number != ESRCH)
      failures.push_back(concluded(
          {.cgroup = thread.cgroup, .file = kTasksItem, .actual = now.str(), .wanted = thread.cpus.str()}, set));
  }
  return failures;
}

}  // namespace coreward
