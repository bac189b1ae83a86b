#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/plan/plan.h"

// The one comparison of a plan with a node.
namespace coreward {

// What the node shows of one resource.
struct Reading {
  std::optional<Value> value{};  // nothing if its file, interrupt or process is not there
  std::string text{};            // as the kernel prints it, where that may differ from how we would
  // Of a v2 cpuset: the CPUs that its parents leave it, with those that partitions below it have taken.
  std::optional<CpuSet> granted{};
  std::optional<std::uint64_t> in_use{};  // of a limit that differs
};

// The resources that are read and written together: those of one cgroup, the tasks of all cgroups, or a single other.
struct Subject {
  struct Item {
    const Desired* desired = nullptr;
    Reading reading{};
  };

  const Cgroup* cgroup = nullptr;
  Part part = Part::kHost;
  std::vector<Item> items{};
  bool exists = true;

  // False if earlier values are only being restored. Such a cgroup is never created.
  bool is_planned() const;
  bool is_stopped() const { return cgroup != nullptr && cgroup->comes_and_goes() && !exists; }
  const Item* find(Kind kind) const;
};

// Of the parts that the plan covers, in the order of writing. They point into the plan. Those for quiet CPUs have what
// their rules saw, and the others are still to be observed.
std::vector<Subject> subjects_of(const Plan& plan);

enum class Outcome {
  kInPlace,
  kDiffers,
  kChanged,    // it differed, and now does not
  kHeld,       // it differs, and writing it would do harm
  kPending,    // it differs, and waits for the kubelet's next start
  kStopped,    // the service or container that owns the cgroup is not running
  kFailed,     // it differs, and cannot be made right
  kUnmovable,  // it differs, and the kernel never lets that change
};

// The word for an outcome in `status`, and in `apply`.
std::string_view status_word(Outcome outcome);
std::string_view outcome_word(Outcome outcome);

// What `status`, a dry run, `apply`, the journal and the metrics show of one resource.
struct Change {
  Resource resource;
  const char* file = "";
  std::optional<std::string> from{};
  std::string to{};
  Outcome outcome = Outcome::kDiffers;
  std::string note{};
  Part part = Part::kHost;
  std::string workload{};        // the pod or container whose cgroup it is, where that is known
  bool was_overwritten = false;  // it failed only in that the file did not keep what was written

  std::string shown_from() const { return !from ? "(absent)" : from->empty() ? "(empty)" : *from; }
  bool is_drift() const {
    return outcome == Outcome::kDiffers || outcome == Outcome::kHeld || outcome == Outcome::kFailed;
  }
  bool is_quiet() const { return part == Part::kQuiet; }
  Change with(Outcome other, std::string why) const;
  // What became of it once it was written.
  Change after(const Result<void>& written) const;
};
using Changes = std::vector<Change>;

bool in_sync(const Changes& changes);

bool is_in_place(const Desired& desired, const Reading& reading, const CpuSet& online);

// `force` lowers a limit even below what is in use.
Change compare(const Plan& plan, const Subject& subject, const Subject::Item& item, bool force);

// In the order of the plan. A value that is in place is listed only if a rule wants it of the host or for quiet CPUs.
Changes diff(const Plan& plan, const std::vector<Subject>& observed, bool force);

}  // namespace coreward
