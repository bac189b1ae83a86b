#include "cgroupfs/observe.h"

#include <algorithm>

#include <fmt/core.h>

#include "cgroupfs/container_files.h"
#include "topology/base/text.h"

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
  const std::optional<CpuSet> at_root = cpus_in_file(root, "/sys/fs/cgroup/cpuset.cpus.effective");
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

// The controllers in whose hierarchy the cgroup has a folder.
Controllers v1_folders_of(const Root& root, const Hierarchy& hierarchy, const CgroupName& name) {
  Controllers found;
  for (const Controller controller : hierarchy.controllers()) {
    if (root.exists(hierarchy.folder(controller, name.path))) found.insert(controller);
  }
  return found;
}

// A v1 cpuset takes no task until both its lists are filled.
bool has_blank_cpuset(const Root& root, const Hierarchy& hierarchy, const CgroupName& name, const Observed& observed) {
  const auto is_blank = [&](Attribute attribute) {
    const std::optional<std::string> known = observed.text(attribute);
    return (known ? known : root.attribute(hierarchy.path(file_for(CgroupVersion::kV1, attribute), name.path))) == "";
  };
  return is_blank(Attribute::kCpus) || is_blank(Attribute::kMems);
}

void find_partitioned_cpus(const Root& root, const std::string& folder, const CgroupPlan& cgroup, Observed& observed) {
  const WantedValue* want = cgroup.find(Attribute::kCpus);
  if (want == nullptr || want->restoring || !observed.effective_cpus) return;
  const CpuSet missing = std::get<CpuSet>(want->value) - *observed.effective_cpus;
  if (!missing.empty()) observed.partitioned_cpus = partitioned_below(root, folder, missing);
}

// A container's values are those that its processes are subject to, which crun sets in two cgroups.
Result<Observed> observe_workload(const Root& root, const Hierarchy& hierarchy, const CgroupPlan& cgroup) {
  Result<void> read_status;
  const ContainerFiles files(root, hierarchy, cgroup.name.path, &read_status);
  Observed observed;
  for (const WantedValue& want : cgroup.wants) {
    if (want.file->holds_cpu_list()) {
      observed.files[want.attribute] = files.cpuset(want.file->name).value_or(CpuSet()).str();
    } else {
      const std::optional<std::int64_t> milli = files.with_lowest_quota().quota();
      observed.files[want.attribute] = want.file->format(milli ? static_cast<std::uint64_t>(*milli) : kUnlimited);
    }
  }
  // A blank cpuset is drift even where it happens to give the right CPUs, since it follows its parent's.
  if (!observed.text(Attribute::kCpus).value_or("").empty()) observed.effective_cpus = files.effective_cpus();
  if (observed.effective_cpus)
    find_partitioned_cpus(root, hierarchy.folder(Controller::kCpuset, files.innermost().path), cgroup, observed);
  TRY(read_status);
  // This comes last, so that a cgroup that went while we read it does not look blank.
  observed.exists = files.exists();
  return observed.exists ? observed : Observed();
}

}  // namespace

Result<std::optional<std::string>> read_cgroup_file(const Root& root, const std::string& path) {
  const Result<std::string> text = root.read(path);
  if (text) return std::optional(std::string(trim(*text)));
  if (cgroup_is_gone(text.error())) return std::optional<std::string>();
  return Failure(text.error());
}

Result<std::optional<std::uint64_t>> read_use(const Root& root, const std::string& folder, Attribute attribute,
                                              bool v1) {
  const std::string file = folder + (attribute == Attribute::kPids ? "/pids.current"
                                     : v1                          ? "/memory.usage_in_bytes"
                                                                   : "/memory.current");
  const std::optional<std::string> text = TRY(read_cgroup_file(root, file));
  if (!text) return std::nullopt;
  const std::optional<std::uint64_t> charged = parse_integer<std::uint64_t>(*text);
  if (!charged) return system_failure(root.display(file) + " holds no number");
  if (attribute == Attribute::kPids) return charged;
  // Without it all that is charged counts, which errs on the safe side.
  const std::string stat = root.attribute(folder + "/memory.stat").value_or("");
  return *charged - std::min(*charged, number_after(stat, v1 ? "total_inactive_file" : "inactive_file").value_or(0));
}

std::optional<std::string> Observed::text(Attribute attribute) const {
  const auto found = files.find(attribute);
  return found == files.end() ? std::nullopt : std::optional(found->second);
}

std::optional<bool> Observed::is_granted(const CpuSet& cpus) const {
  if (!effective_cpus) return std::nullopt;
  return (*effective_cpus | partitioned_cpus) == cpus;
}

bool Observed::meets(const WantedValue& want) const {
  const std::optional<std::string> actual = text(want.attribute);
  // A file that is gone, or a blank cpuset, confines nothing: there is nothing to restore.
  if (want.restoring && actual.value_or("").empty()) return true;
  // Any quota that is there again is the kubelet's, and newer than the one that we recorded.
  if (want.restoring && want.attribute == Attribute::kCpuQuota && actual != want.file->unlimited) return true;
  // On v2 a blank cpuset follows its parent's.
  if (want.attribute == Attribute::kCpus && actual == "" && is_granted(std::get<CpuSet>(want.value)) == true)
    return true;
  return actual && want.file->parse(*actual) == want.value;
}

Result<Observed> observe(const Root& root, const Hierarchy& hierarchy, const CgroupPlan& cgroup) {
  if (is_workload(cgroup.role)) return observe_workload(root, hierarchy, cgroup);
  Observed observed;
  if (hierarchy.is_v1()) {
    observed.controllers = v1_folders_of(root, hierarchy, cgroup.name);
    // A unit's cpuset and hugetlb folders are ours, and outlive it.
    const bool systemd_tells = !cgroup.name.unit.empty() && hierarchy.has(Controller::kSystemd);
    observed.exists =
        systemd_tells ? observed.controllers.contains(Controller::kSystemd) : !observed.controllers.empty();
  } else {
    const std::string folder = hierarchy.folder(Controller::kCpuset, cgroup.name.path);
    observed.exists = root.exists(folder);
    if (const auto list = TRY(read_cgroup_file(root, folder + "/cgroup.controllers")))
      observed.controllers = parse_controllers(*list);
    observed.effective_cpus = cpus_in_file(root, folder + "/cpuset.cpus.effective");
    find_partitioned_cpus(root, folder, cgroup, observed);
  }

  for (const WantedValue& want : cgroup.wants) {
    const AttributeFile& file = *want.file;
    if (!hierarchy.has(file.controller) || (hierarchy.is_v1() && !observed.controllers.contains(file.controller)))
      continue;
    const std::string folder = hierarchy.folder(file.controller, cgroup.name.path);
    if (const auto text = TRY(read_cgroup_file(root, folder + "/" + file.name))) observed.files[file.attribute] = *text;
    if ((file.attribute != Attribute::kMemory && file.attribute != Attribute::kPids) || observed.meets(want)) continue;
    if (const auto use = TRY(read_use(root, folder, file.attribute, hierarchy.is_v1())))
      observed.in_use[file.attribute] = *use;
  }
  if (hierarchy.is_v1() && observed.controllers.contains(Controller::kCpuset) &&
      has_blank_cpuset(root, hierarchy, cgroup.name, observed))
    observed.controllers.erase(Controller::kCpuset);
  return observed;
}

bool has_qos_children(const Root& root, const Hierarchy& hierarchy, const CgroupName& pods) {
  const std::vector<std::string> folders = hierarchy.folders(burstable_path(pods));
  return std::ranges::any_of(folders, [&](const std::string& folder) { return root.exists(folder); });
}

bool is_empty(const Root& root, const Hierarchy& hierarchy, const CgroupName& name) {
  const std::vector<std::string> folders = hierarchy.folders(name.path);
  return std::ranges::all_of(folders, [&](const std::string& folder) {
    const Result<std::optional<std::string>> processes = read_cgroup_file(root, folder + "/cgroup.procs");
    return processes && processes->value_or("").empty() && root.subdirectories(folder).empty();
  });
}

}  // namespace coreward
