#include "agent/state/usable_record.h"

#include "agent/state/placement_file.h"
#include "cgroupfs/lost_record.h"
#include "cgroupfs/record_file.h"

namespace coreward {

UsableRecord usable_record(const Root& root, const Hierarchy& hierarchy, const NodePlan& plan, Warnings& warnings) {
  Result<Record> loaded = load_record(root);
  if (!loaded) {
    warnings.push_back({"state-unusable", loaded.error().message +
                                              "; earlier values are unknown, so a limit that holds its planned "
                                              "value counts as coreward's, and reverts to none"});
  }
  const bool is_damaged = !loaded;
  UsableRecord usable{.record = is_damaged ? rebuild_record(root, hierarchy, plan) : *std::move(loaded),
                      .was_damaged = is_damaged,
                      .differs_from_file = is_damaged};
  if (usable.record.covers_containers) return usable;

  const Result<std::optional<PlacementState>> state = load_placement(root);
  if (state && *state) {
    usable.record.cgroups.merge((*state)->version1_record.value_or(record_of(**state)).cgroups);
    usable.differs_from_file = true;
  } else if (!state && plan.ends_placement() && !plan.has_static_policy) {
    usable.containers_are_unknown = true;
    warnings.push_back(
        {"state-unusable",
         state.error().message +
             "; containers that were placed keep their CPUs, and stay without a quota, until they are recreated"});
  }
  return usable;
}

}  // namespace coreward
