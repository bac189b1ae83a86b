#include "cgroupfs/pinned_threads.h"

#include <cerrno>
#include <utility>

#include <fmt/core.h>

#include "cgroupfs/cgroup_files.h"
#include "topology/process.h"

namespace coreward {
namespace {

// With its offline CPUs, so a hotplug does not make a thread look pinned. Empty if the thread has ended.
Result<CpuSet> whole_affinity_of(const Root& root, int process, int thread) {
  const std::string file = thread == process ? "status" : fmt::format("task/{}/status", thread);
  return parse_allowed_cpus(TRY(read_process_file(root, process, file)).value_or("")).value_or(CpuSet());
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

// The system call is quicker than the file.
Result<CpuSet> affinity_of(const Root& root, int process, int thread) {
  return root.is_live() ? live_affinity_of(thread) : whole_affinity_of(root, process, thread);
}

Result<std::vector<std::string>> list_host_units(const Root& root, const Hierarchy& hierarchy) {
  std::vector<std::string> units;
  for (std::vector<std::string> slices{""}; has_unit_tree(hierarchy) && !slices.empty();) {
    const std::string slice = std::move(slices.back());
    slices.pop_back();
    const std::vector<std::string> names = TRY(child_folders(root, hierarchy.folder(Controller::kSystemd, slice)));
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

std::vector<std::string> host_cpusets_in(const UndoLog& log) {
  std::vector<std::string> paths;
  for (const auto& [path, cgroup] : log.cgroups) {
    if (cgroup.is_of_host() && log.find({Kind::kCpus, path}) != nullptr) paths.push_back(path);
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
    const std::vector<int> processes =
        TRY(read_ids(root, hierarchy.folder(Controller::kSystemd, unit), "cgroup.procs", Reach::kSubtree));
    for (const int process : processes) {
      std::vector<std::string> threads = TRY(child_folders(root, fmt::format("/proc/{}/task", process)));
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

Result<void> PinKeeper::note() {
  if (!threads_) {
    threads_ =
        list_host_units(kernel_.root(), kernel_.hierarchy()).and_then([this](const std::vector<std::string>& units) {
          return find_pinned_threads(kernel_.root(), kernel_.hierarchy(), units, host_cpusets_in(log_), {});
        });
  }
  if (!*threads_) return within("a pinned thread could lose its CPUs", threads_->error());
  may_be_reset_ = true;
  return {};
}

Changes PinKeeper::restore() {
  Changes failures;
  if (!std::exchange(may_be_reset_, false) || !threads_) return failures;
  for (const PinnedThread& thread : **threads_) {
    const CpuSet now = whole_affinity_of(kernel_.root(), thread.process, thread.id).value_or(CpuSet());
    if (now == thread.cpus || !now.includes(thread.online_cpus)) continue;
    const Result<void> set = kernel_.set_affinity(thread.id, thread.cpus);
    if (!set && set.error().error_number != ESRCH)
      failures.push_back(
          Change{{Kind::kTasks, thread.cgroup}, row_of(Kind::kTasks).file, now.str(), thread.cpus.str()}.after(set));
  }
  return failures;
}

}  // namespace coreward
