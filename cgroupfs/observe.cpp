#include "cgroupfs/observe.h"

#include <algorithm>

#include <fmt/core.h>

#include "cgroupfs/container_files.h"
#include "cgroupfs/host_tasks.h"
#include "topology/base/text.h"
#include "topology/process.h"

namespace coreward {
namespace {

std::optional<CpuSet> cpus_in_file(const Root& root, const std::string& path) {
  const Result<CpuSet> cpus = root.read(path).and_then(CpuSet::parse);
  return cpus ? std::optional(*cpus) : std::nullopt;
}

// Those of `missing` that valid partitions below the folder have. An invalid one has a reason after its type.
CpuSet partitioned_below(const Root& root, const std::string& top, const CpuSet& missing) {
  // A member's exclusive CPUs leave the root cgroup only for a remote partition below it, so this spares the search.
  const std::optional<CpuSet> exclusive = cpus_in_file(root, top + "/cpuset.cpus.exclusive.effective");
  const std::optional<CpuSet> at_root = cpus_in_file(root, std::string("/sys/fs/cgroup/") + kEffectiveCpus);
  CpuSet found = exclusive && at_root ? (*exclusive - *at_root) & missing : CpuSet();
  for (std::vector<std::string> folders{top}; !folders.empty() && found != missing;) {
    const std::string parent = std::move(folders.back());
    folders.pop_back();
    for (const std::string& name : root.subdirectories(parent)) {
      const std::string folder = fmt::format("{}/{}", parent, name);
      const std::optional<std::string> type = root.attribute(folder + "/cpuset.cpus.partition");
      folders.push_back(folder);
      if (type != "root" && type != "isolated") continue;
      // Before Linux 6.7 a partition has its whole cpuset.
      std::optional<CpuSet> cpus = cpus_in_file(root, folder + "/cpuset.cpus.exclusive.effective");
      if (!cpus) cpus = cpus_in_file(root, folder + "/cpuset.cpus");
      if (cpus) found |= *cpus & missing;
    }
  }
  return found;
}

// `effective` are the CPUs that the kernel gives the folder itself.
std::optional<CpuSet> granted_cpus(const Root& root, const std::string& folder, const Desired& desired,
                                   const std::optional<CpuSet>& effective) {
  if (!effective || desired.restoring || effective->includes(desired.cpus())) return effective;
  return *effective | partitioned_below(root, folder, desired.cpus() - *effective);
}

// Those that work for the cgroup, or nothing if it does not exist.
Result<std::optional<Controllers>> read_controllers(const Root& root, const Hierarchy& hierarchy,
                                                    const CgroupName& name) {
  if (!hierarchy.is_v1()) {
    const std::string folder = hierarchy.folder(Controller::kCpuset, name.path);
    const std::optional<std::string> list = TRY(read_cgroup_file(root, folder + "/cgroup.controllers"));
    return list || root.exists(folder) ? std::optional(parse_controllers(list.value_or(""))) : std::nullopt;
  }
  Controllers found = hierarchy.controllers();
  std::erase_if(found, [&](Controller controller) { return !root.exists(hierarchy.folder(controller, name.path)); });
  // A unit's cpuset and hugetlb folders are ours, and outlive it.
  const bool systemd_tells = !name.unit.empty() && hierarchy.has(Controller::kSystemd);
  if (systemd_tells ? !found.contains(Controller::kSystemd) : found.empty()) return std::nullopt;
  // A v1 cpuset takes no task until both its lists are filled.
  const auto is_blank = [&](Kind kind) { return root.attribute(hierarchy.path(kind, name.path)) == ""; };
  if (found.contains(Controller::kCpuset) && (is_blank(Kind::kCpus) || is_blank(Kind::kMems)))
    found.erase(Controller::kCpuset);
  return found;
}

// It has no child and no process, in any hierarchy.
Result<bool> is_empty(const Root& root, const Hierarchy& hierarchy, const CgroupName& name) {
  for (const std::string& folder : hierarchy.folders(name.path)) {
    if (!TRY(read_ids(root, folder, "cgroup.procs", Reach::kFolder)).empty() ||
        !TRY(child_folders(root, folder)).empty())
      return false;
  }
  return true;
}

// A slice that has every CPU, for a daemon that may pin itself anywhere, does not miss those of the pods' partitions.
CpuSet spared_for_pods(const Root& root, const Hierarchy& hierarchy, const Plan& plan, CpuSet missing) {
  missing -= plan.pools.reserved;
  for (const HostDaemon& daemon : plan.daemons) missing -= daemon.cpus;
  if (missing.empty() || !plan.pods_cgroup) return {};
  return partitioned_below(root, hierarchy.folder(Controller::kCpuset, plan.pods_cgroup->path), missing);
}

Result<Reading> read_file(const Root& root, const Hierarchy& hierarchy, const Plan& plan, const Desired& desired) {
  const KindRow& row = hierarchy.row(desired.kind());
  if (!hierarchy.has(row.controller)) return {};
  const std::string folder = hierarchy.folder(row.controller, desired.resource.subject);
  Reading reading;
  if (std::optional<std::string> text = TRY(read_cgroup_file(root, folder + "/" + row.file)))
    reading = {.value = row.parse_or_text(*text), .text = *text};
  if (desired.kind() == Kind::kCpus && !hierarchy.is_v1())
    reading.granted = granted_cpus(root, folder, desired, cpus_in_file(root, folder + "/" + kEffectiveCpus));
  if (reading.granted && !desired.restoring)
    *reading.granted |= spared_for_pods(root, hierarchy, plan, desired.cpus() - *reading.granted);
  if (row.use.file != nullptr && reading.value != desired.value) reading.in_use = TRY(read_use(root, folder, row));
  return reading;
}

Result<void> observe_cgroup(const Root& root, const Hierarchy& hierarchy, const Plan& plan, Subject& subject) {
  const CgroupName& name = subject.cgroup->name;
  const std::optional<Controllers> controllers = TRY(read_controllers(root, hierarchy, name));
  subject.exists = controllers.has_value();
  for (auto& [desired, reading] : subject.items) {
    reading = {};
    if (hierarchy.row(desired->kind()).via == Via::kCgroupFile) {
      reading = TRY(read_file(root, hierarchy, plan, *desired));
    } else if (controllers && desired->kind() == Kind::kControllers) {
      reading.value = names_of(*controllers);
    } else if (controllers && (!desired->restoring || TRY(is_empty(root, hierarchy, name)))) {
      // Only an empty cgroup is ours to remove.
      reading.value = kPresent;
    }
  }
  return {};
}

// When the last CPU of a v1 cpuset goes offline the kernel moves its tasks to the parent, so it confines nobody.
bool has_lost_its_tasks(const Root& root, const Hierarchy& hierarchy, const ContainerFiles& container) {
  const CgroupFiles& cgroup = container.innermost();
  if (cgroup.text(Controller::kCpuset, "tasks") != "") return false;
  const Result<std::vector<int>> below =
      read_ids(root, hierarchy.folder(Controller::kCpuset, cgroup.path), "tasks", Reach::kSubtree);
  return below && below->empty() && count_threads(root, hierarchy, cgroup.path).value_or(0) > 0;
}

// A container's values are those that its processes are subject to, which crun sets in two cgroups.
Result<void> observe_workload(const Root& root, const Hierarchy& hierarchy, Subject& subject) {
  Result<void> read_status;
  const ContainerFiles files(root, hierarchy, subject.cgroup->name.path, &read_status);
  for (auto& [desired, reading] : subject.items) {
    if (desired->kind() == Kind::kCpuQuota) {
      const std::optional<std::int64_t> milli = files.with_lowest_quota().quota();
      reading = {milli ? static_cast<std::uint64_t>(*milli) : kUnlimited};
      continue;
    }
    const std::optional<CpuSet> cpus = files.cpuset(hierarchy.row(desired->kind()).file);
    reading = {hierarchy.is_v1() && has_lost_its_tasks(root, hierarchy, files) ? CpuSet() : cpus.value_or(CpuSet())};
    // A blank cpuset is drift even where it happens to give the right CPUs, since it follows its parent's.
    if (cpus && !hierarchy.is_v1())
      reading.granted = granted_cpus(root, hierarchy.folder(Controller::kCpuset, files.innermost().path), *desired,
                                     files.effective_cpus());
  }
  TRY(read_status);
  // This comes last, so that a cgroup that went while we read it does not look blank.
  subject.exists = files.exists();
  for (Subject::Item& item : subject.items) {
    if (!subject.exists) item.reading = {};
  }
  return {};
}

Result<std::optional<Value>> read_of_process(const Root& root, const Resource& resource) {
  const std::optional<Process> process = TRY(find_process(root, resource.pid()));
  if (!process || process->has_exited ||
      Resource::of_process(resource.kind, process->pid, process->start_ticks) != resource)
    return std::nullopt;
  if (row_of(resource.kind).via == Via::kIrqbalance) return "";
  return parse_allowed_cpus(TRY(read_process_file(root, resource.pid(), "status")).value_or(""));
}

}  // namespace

Result<void> observe(const Root& root, const Hierarchy& hierarchy, const Plan& plan, Subject& subject) {
  if (subject.cgroup != nullptr)
    return is_workload(subject.cgroup->role) ? observe_workload(root, hierarchy, subject)
                                             : observe_cgroup(root, hierarchy, plan, subject);
  if (subject.part == Part::kQuiet) {
    Subject::Item& item = subject.items.front();
    item.reading.value = TRY(read_value(root, item.desired->resource));
    return {};
  }
  StrayTasks strays = TRY(find_stray_tasks(root, hierarchy, plan));
  for (auto& [desired, reading] : subject.items) {
    const std::size_t count = strays[desired->resource.subject].size();
    reading.value = count == 0 ? kAllPinned : fmt::format("{} unpinned", count);
  }
  return {};
}

Result<Changes> survey(const Root& root, const Hierarchy& hierarchy, const Plan& plan, bool force) {
  std::vector<Subject> subjects = subjects_of(plan);
  for (Subject& subject : subjects) {
    if (subject.part != Part::kQuiet) TRY(observe(root, hierarchy, plan, subject));
  }
  return diff(plan, subjects, force);
}

Result<std::optional<Value>> read_value(const Root& root, const Resource& resource) {
  const KindRow& row = row_of(resource.kind);
  if (row.via != Via::kFile) return read_of_process(root, resource);
  std::string path = resource.path();
  // From Linux 6.8 the mask reads as the request less the isolated partitions, and the request has a file of its own.
  if (resource.kind == Kind::kWorkqueueCpus && root.exists(path + "_requested")) path += "_requested";
  const std::optional<std::string> text = TRY(read_cgroup_file(root, path));
  if (!text) return std::nullopt;
  if (!row.holds_cpus()) return row.parse_or_text(*text);
  const Result<CpuSet> cpus = row.notation == Notation::kMask ? CpuSet::parse_mask(*text) : CpuSet::parse(*text);
  if (!cpus) return system_failure(root.display(path) + " holds no set of CPUs");
  return *cpus;
}

Result<std::optional<Value>> read_value(const Root& root, const Hierarchy& hierarchy, const Resource& resource) {
  const KindRow& row = hierarchy.row(resource.kind);
  if (hierarchy.is_v1() && !hierarchy.has(row.controller)) return std::nullopt;
  const std::optional<std::string> text = TRY(read_cgroup_file(root, hierarchy.path(resource.kind, resource.subject)));
  return text ? std::optional(row.parse_or_text(*text)) : std::nullopt;
}

Result<std::optional<std::uint64_t>> read_use(const Root& root, const std::string& folder, const KindRow& limit) {
  const std::string file = folder + "/" + limit.use.file;
  const std::optional<std::string> text = TRY(read_cgroup_file(root, file));
  if (!text) return std::nullopt;
  const std::optional<std::uint64_t> charged = parse_integer<std::uint64_t>(*text);
  if (!charged) return system_failure(root.display(file) + " holds no number");
  if (limit.use.droppable == nullptr) return charged;
  // Without it all that is charged counts, which errs on the safe side.
  const std::string stat = root.attribute(folder + "/memory.stat").value_or("");
  return *charged - std::min(*charged, number_after(stat, limit.use.droppable).value_or(0));
}

bool has_qos_children(const Root& root, const Hierarchy& hierarchy, const CgroupName& pods) {
  const std::vector<std::string> folders = hierarchy.folders(burstable_path(pods));
  return std::ranges::any_of(folders, [&](const std::string& folder) { return root.exists(folder); });
}

}  // namespace coreward
