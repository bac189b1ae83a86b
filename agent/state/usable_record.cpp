#include "agent/state/usable_record.h"

#include "agent/state/placement_file.h"
#include "cgroupfs/lost_record.h"
#include "cgroupfs/record_file.h"
#include "cgroupfs/state_file.h"

namespace coreward {

UsableRecord usable_record(const Root& root, const Hierarchy& hierarchy, const NodePlan& plan, Diagnostics& warnings) {
  Result<Record> loaded = load_record(root);
  const bool may_be_sound = !loaded && !is_damage(loaded.error());
  if (may_be_sound) {
    warnings.push_back({"state-unusable", loaded.error().message +
                                              "; it is left as it is, and nothing is changed that would have to be "
                                              "recorded; use the coreward that wrote it, or reboot"});
  } else if (!loaded) {
    warnings.push_back({"state-unusable", loaded.error().message +
                                              "; earlier values are unknown, so a limit that holds its planned "
                                              "value counts as coreward's, and reverts to none; masks that were "
                                              "narrowed for quiet CPUs stay so until a reboot"});
  }
  UsableRecord usable{.record = loaded ? *loaded : rebuild_record(root, hierarchy, plan), .was_damaged = !loaded};
  Record& record = usable.record;
  record.differs_from_file = !loaded && !plan.cgroups.empty();
  if (may_be_sound) record.may_be_saved = Failure(loaded.error());
  // A reply pins a container before an audit records it, so the end of placement goes by placement.json too.
  if (record.covers_containers && !plan.ends_placement()) return usable;

  const Result<std::optional<PlacementState>> state = load_placement(root);
  if (state && *state) {
    for (auto& [path, cgroup] : (*state)->version1_record.value_or(record_of(**state)).cgroups) {
      RecordedCgroup& known = record.cgroups.try_emplace(path, cgroup).first->second;
      known.values.merge(cgroup.values);
      if (known.workload.empty()) known.workload = cgroup.workload;
    }
    record.differs_from_file = true;
  } else if (!state && !record.covers_containers && plan.ends_placement() && !plan.has_static_policy) {
    usable.containers_are_unknown = true;
    warnings.push_back(
        {"state-unusable",
         state.error().message +
             "; containers that were placed keep their CPUs, and stay without a quota, until they are recreated"});
  }
  return usable;
}

}  // namespace coreward
