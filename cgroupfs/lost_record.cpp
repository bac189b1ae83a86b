#include "cgroupfs/lost_record.h"

#include <set>

#include "cgroupfs/cgroup_files.h"

namespace coreward {
namespace {

Record limits_in_place(const Root& root, const std::vector<Target>& targets, const Hierarchy& hierarchy) {
  Record record;
  for (const Target& target : targets) {
    const Result<Observed> observed = observe(root, hierarchy, target);
    for (const Goal& goal : target.goals) {
      if (!observed || goal.pending || !observed->meets(goal)) continue;
      RecordedCgroup& recorded = record[target.name.path];
      recorded.role = target.role;
      recorded.unit = target.name.unit;
      recorded.kubelet_needs = target.kubelet_needs;
      recorded.limits[goal.file->limit].kubelet_writes = goal.kubelet_writes;
    }
  }
  return record;
}

}  // namespace

RebuiltRecord rebuild_record(const Root& root, const NodePlan& plan, const Machine& machine,
                             const Hierarchy& hierarchy) {
  RebuiltRecord rebuilt{limits_in_place(root, targets_of(plan, {}, machine, hierarchy.version()), hierarchy), {}};
  // An earlier plan may have had other cgroups, and most likely the usual ones.
  std::set<std::string> paths{"/init.scope", "/kubepods", "/kubepods.slice", "/system.slice", "/user.slice"};
  for (const CgroupPlan& cgroup : plan.cgroups) paths.insert(cgroup.name.path);
  for (const std::string& path : paths) {
    const CgroupPlan* const planned = plan.find(path);
    for (const Attribute limit : {Attribute::kCpus, Attribute::kCpuWeight, Attribute::kMemory, Attribute::kPids}) {
      const AttributeFile& file = file_for(hierarchy.version(), limit);
      const bool is_known = rebuilt.record.contains(path) && rebuilt.record.at(path).limits.contains(limit);
      // systemd gives every scope and service a limit on its tasks.
      const bool is_systemds = limit == Attribute::kPids && (path.ends_with(".scope") || path.ends_with(".service"));
      if (is_known || is_systemds || (planned != nullptr && planned->kubelet_writes.contains(limit))) continue;
      const std::optional<std::string> text = CgroupFiles{root, hierarchy, path}.text(file.controller, file.name);
      const std::optional<AttributeValue> value = text && !text->empty() ? file.parse(*text) : std::nullopt;
      if (!value ||
          (file.is_set() ? std::get<CpuSet>(*value).includes(machine.online) : *value == AttributeValue(file.initial)))
        continue;
      rebuilt.doubtful.push_back(
          {.cgroup = path,
           .file = file.name,
           .actual = text,
           .wanted = file.is_set() ? machine.online.str() : file.format(file.initial),
           .state = State::kFailed,
           .note = "the record is damaged, so whether coreward set this is unknown; a reboot clears it"});
    }
  }
  return rebuilt;
}

}  // namespace coreward
