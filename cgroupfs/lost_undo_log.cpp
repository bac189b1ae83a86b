#include "cgroupfs/lost_undo_log.h"

#include <set>

#include <fmt/core.h>

#include "cgroupfs/container_files.h"
#include "cgroupfs/observe.h"

namespace coreward {
namespace {

// One that cannot be listed is a failure among the changes.
std::vector<std::string> cgroups_below(const CgroupFiles& parent, Changes& changes) {
  const Result<std::vector<std::string>> names =
      child_folders(parent.root, parent.hierarchy.folder(Controller::kCpuset, parent.path));
  if (!names)
    changes.push_back({{Kind::kCgroup, parent.path},
                       row_of(Kind::kCgroup).file,
                       {},
                       kPresent,
                       Outcome::kFailed,
                       names.error().message});
  std::vector<std::string> paths = names.value_or(std::vector<std::string>());
  for (std::string& child : paths) child = fmt::format("{}/{}", parent.path, child);
  return paths;
}

void add_pod(const CgroupFiles& pod, bool is_guaranteed, Changes& changes) {
  const auto add = [&](const Resource& resource, std::string from, std::string to) {
    changes.push_back({resource, pod.hierarchy.row(resource.kind).file, std::move(from), std::move(to),
                       Outcome::kFailed, "placement.json is damaged, so this stays until the pod is recreated"});
  };
  if (is_guaranteed && !pod.quota()) add({Kind::kCpuQuota, pod.path}, "no limit", "its CPU limit");
  const std::optional<CpuSet> all = pod.effective_cpus();
  for (const std::string& container : cgroups_below(pod, changes)) {
    const std::optional<CpuSet> own = ContainerFiles(pod.root, pod.hierarchy, container).cpuset("cpuset.cpus");
    if (all && own && !own->includes(*all)) add({Kind::kCpus, container}, own->str(), all->str());
  }
}

// Only a container gets a quota from us, and memory nodes go with the CPUs. systemd gives every scope and service a
// limit on its tasks.
bool could_be_ours(const KindRow& row, const std::string& path) {
  return row.via == Via::kCgroupFile && row.kind != Kind::kCpuQuota && row.kind != Kind::kMems &&
         !(row.kind == Kind::kPids && (path.ends_with(".scope") || path.ends_with(".service")));
}

}  // namespace

UndoLog rebuild_undo_log(const Root& root, const Hierarchy& hierarchy, const Plan& plan) {
  UndoLog log;
  for (const Cgroup& cgroup : plan.cgroups) {
    Subject subject{.cgroup = &cgroup};
    for (const Desired* desired : plan.values_of(cgroup.name.path)) subject.items.push_back({desired});
    if (!observe(root, hierarchy, plan, subject)) continue;
    for (const auto& [desired, reading] : subject.items) {
      if (desired->pending || !is_in_place(*desired, reading, plan.online)) continue;
      log.enter(cgroup);
      log.enter(&cgroup, *desired, std::nullopt, plan.online);
    }
  }
  return log;
}

Changes limits_of_unknown_origin(const Root& root, const Hierarchy& hierarchy, const Plan& plan, const UndoLog& rebuilt,
                                 const CpuSet& online) {
  Changes changes;
  // An earlier plan may have had other cgroups, and most likely the usual ones.
  std::set<std::string> paths{kInitScope, "/kubepods", "/kubepods.slice", kSystemSlice, "/user.slice"};
  for (const Cgroup& cgroup : plan.cgroups) paths.insert(cgroup.name.path);
  for (const std::string& path : paths) {
    const Cgroup* const planned = plan.cgroup(path);
    for (const KindRow& row : all_rows()) {
      const Resource resource{row.kind, path};
      const bool is_kubelets = planned != nullptr && planned->kubelet_writes.contains(row.kind);
      if (!row.is_for(hierarchy.version()) || !could_be_ours(row, path) || is_kubelets ||
          rebuilt.find(resource) != nullptr)
        continue;
      const Value none = row.holds_cpus() ? Value(online) : Value(row.initial);
      const Value value = read_value(root, hierarchy, resource).value_or("unknown").value_or(none);
      if (value == none || value == Value(CpuSet()) || cpus_in(value).includes(online)) continue;
      changes.push_back({resource, row.file, row.format(value), row.format(none), Outcome::kFailed,
                         "the record is damaged, so whether coreward set this is unknown; a reboot clears it"});
    }
  }
  return changes;
}

Changes containers_of_unknown_origin(const Root& root, const Hierarchy& hierarchy, const std::string& pods) {
  Changes changes;
  if (!hierarchy.has(Controller::kCpuset)) return changes;
  for (const std::string& child : cgroups_below({root, hierarchy, pods}, changes)) {
    if (container_id_in(child).starts_with("pod") || file_name_of(child).starts_with("pod")) {
      add_pod({root, hierarchy, child}, /*is_guaranteed=*/true, changes);
      continue;
    }
    // Burstable and BestEffort pods are one level further down.
    for (const std::string& pod : cgroups_below({root, hierarchy, child}, changes))
      add_pod({root, hierarchy, pod}, /*is_guaranteed=*/false, changes);
  }
  return changes;
}

}  // namespace coreward
