#include "cgroupfs/lost_record.h"

#include <set>

#include <fmt/core.h>

#include "cgroupfs/container_files.h"

namespace coreward {
namespace {

std::vector<std::string> cgroups_below(const Root& root, const Hierarchy& hierarchy, const std::string& parent) {
  std::vector<std::string> paths = root.subdirectories(hierarchy.folder(Controller::kCpuset, parent));
  for (std::string& child : paths) child = fmt::format("{}/{}", parent, child);
  return paths;
}

void add_pod(const CgroupFiles& pod, bool is_guaranteed, std::vector<Difference>& differences) {
  const auto add = [&](const std::string& cgroup, Attribute attribute, std::string actual, std::string wanted) {
    differences.push_back({.cgroup = cgroup,
                           .file = file_for(pod.hierarchy.version(), attribute).name,
                           .actual = std::move(actual),
                           .wanted = std::move(wanted),
                           .state = State::kFailed,
                           .note = "placement.json is damaged, so this stays until the pod is recreated"});
  };
  if (is_guaranteed && !pod.quota()) add(pod.path, Attribute::kCpuQuota, "no limit", "its CPU limit");
  const std::optional<CpuSet> all = pod.effective_cpus();
  for (const std::string& container : cgroups_below(pod.root, pod.hierarchy, pod.path)) {
    const std::optional<CpuSet> own = ContainerFiles(pod.root, pod.hierarchy, container).cpuset("cpuset.cpus");
    if (all && own && !own->includes(*all)) add(container, Attribute::kCpus, own->str(), all->str());
  }
}

}  // namespace

Record rebuild_record(const Root& root, const Hierarchy& hierarchy, const NodePlan& plan) {
  Record record;
  for (const CgroupPlan& cgroup : plan.cgroups) {
    const Result<Observed> observed = observe(root, hierarchy, cgroup);
    for (const WantedValue& want : cgroup.wants) {
      if (observed && !want.pending && observed->meets(want))
        record.enter(cgroup).values[want.attribute].kubelet_writes = cgroup.kubelet_writes.contains(want.attribute);
    }
  }
  return record;
}

std::vector<Difference> limits_of_unknown_origin(const Root& root, const Hierarchy& hierarchy, const NodePlan& plan,
                                                 const Record& rebuilt, const CpuSet& online) {
  std::vector<Difference> differences;
  // An earlier plan may have had other cgroups, and most likely the usual ones.
  std::set<std::string> paths{"/init.scope", "/kubepods", "/kubepods.slice", "/system.slice", "/user.slice"};
  for (const CgroupPlan& cgroup : plan.cgroups) paths.insert(cgroup.name.path);
  for (const std::string& path : paths) {
    const CgroupPlan* const planned = plan.find(path);
    for (const Attribute attribute : {Attribute::kCpus, Attribute::kCpuWeight, Attribute::kMemory, Attribute::kPids}) {
      const AttributeFile& file = file_for(hierarchy.version(), attribute);
      // systemd gives every scope and service a limit on its tasks.
      const bool is_systemds =
          attribute == Attribute::kPids && (path.ends_with(".scope") || path.ends_with(".service"));
      const bool is_kubelets = planned != nullptr && planned->kubelet_writes.contains(attribute);
      if (rebuilt.find(path, attribute) != nullptr || is_systemds || is_kubelets) continue;
      const std::optional<std::string> text = CgroupFiles{root, hierarchy, path}.text(file.controller, file.name);
      const std::optional<AttributeValue> value = text && !text->empty() ? file.parse(*text) : std::nullopt;
      if (!value ||
          (file.holds_cpu_list() ? std::get<CpuSet>(*value).includes(online) : *value == AttributeValue(file.initial)))
        continue;
      differences.push_back(
          {.cgroup = path,
           .file = file.name,
           .actual = text,
           .wanted = file.holds_cpu_list() ? online.str() : file.format(file.initial),
           .state = State::kFailed,
           .note = "the record is damaged, so whether coreward set this is unknown; a reboot clears it"});
    }
  }
  return differences;
}

std::vector<Difference> containers_of_unknown_origin(const Root& root, const Hierarchy& hierarchy,
                                                     const std::string& pods) {
  std::vector<Difference> differences;
  if (!hierarchy.has(Controller::kCpuset)) return differences;
  for (const std::string& child : cgroups_below(root, hierarchy, pods)) {
    if (container_id_in(child).starts_with("pod") || file_name_of(child).starts_with("pod")) {
      add_pod({root, hierarchy, child}, /*is_guaranteed=*/true, differences);
      continue;
    }
    // Burstable and BestEffort pods are one level further down.
    for (const std::string& pod : cgroups_below(root, hierarchy, child))
      add_pod({root, hierarchy, pod}, /*is_guaranteed=*/false, differences);
  }
  return differences;
}

}  // namespace coreward
