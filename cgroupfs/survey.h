#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cgroupfs/observe.h"
#include "policy/plan/undo.h"

namespace coreward {

enum class State {
  kInPlace,
  kDiffers,
  kChanged,    // it differed, and now does not
  kHeld,       // it differs, and writing it would do harm
  kPending,    // it differs, and waits for the kubelet's next start
  kStopped,    // the service or container that owns the cgroup is not running
  kFailed,     // it differs, and cannot be made right
  kUnmovable,  // it differs, and the kernel never lets that change
};

// What a Difference compares, where that is not a file.
inline constexpr const char* kCgroupItem = "cgroup";
inline constexpr const char* kControllersItem = "controllers";
inline constexpr const char* kTasksItem = "tasks";

// Wanted beside actual, for one file or other property of a cgroup, or for a tunable.
struct Difference {
  std::string cgroup;  // of a tunable, its folder
  std::string file;
  std::optional<std::string> actual{};  // before any change
  std::string wanted{};
  State state = State::kDiffers;
  std::string note{};
  bool was_overwritten = false;  // it failed only in that the file did not keep what was written
  std::optional<Tunable> tunable{};
  std::string workload{};  // the pod or container whose cgroup it is, where that is known

  // For people.
  std::string shown_actual() const { return !actual ? "(absent)" : actual->empty() ? "(empty)" : *actual; }
  bool is_drift() const { return state == State::kDiffers || state == State::kHeld || state == State::kFailed; }
};

// The word for a state in `status`, and for one that is not kInPlace in the outcome of `apply`.
std::string_view status_word(State state);
std::string_view outcome_word(State state);
bool in_sync(const std::vector<Difference>& items);
// Sets each one's `workload`, from the plan or else from the record.
void name_workloads(std::vector<Difference>& items, const NodePlan& plan, const Record& record);

// The controllers that the cgroup must have, of those that the kernel offers.
Controllers needed_controllers(const CgroupPlan& cgroup, const Observed& observed, const Hierarchy& hierarchy);

// Nothing if the cgroup is there with the controllers that it needs.
std::optional<Difference> compare_structure(const CgroupPlan& cgroup, const Observed& observed,
                                            const Hierarchy& hierarchy);

// `force` lowers a limit even below what is in use.
Difference compare_value(const CgroupPlan& cgroup, const WantedValue& want, const Observed& observed,
                         const Hierarchy& hierarchy, bool force);

Difference compare_tunable(const WantedTunable& want, const CpuSet& online);

// What became of a difference that was to be written.
Difference failed(Difference difference, std::string why);
Difference concluded(Difference difference, const Result<void>& outcome);

Difference stray_tasks_item(const std::string& cgroup, std::size_t strays);

// Reads and compares, and writes nothing. Of pods, containers and what is being restored, it lists only what differs.
Result<std::vector<Difference>> survey(const Root& root, const Hierarchy& hierarchy,
                                       const std::vector<CgroupPlan>& cgroups, bool force);

}  // namespace coreward
