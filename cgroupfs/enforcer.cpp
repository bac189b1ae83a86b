#include "cgroupfs/enforcer.h"

#include <algorithm>

#include <fmt/core.h>

#include "cgroupfs/cpuset_move.h"
#include "cgroupfs/driver.h"
#include "cgroupfs/files.h"
#include "cgroupfs/host_tasks.h"
#include "cgroupfs/v1_cpusets.h"
#include "cgroupfs/v1_upkeep.h"

namespace coreward {
namespace {

// One run of observe, record, write and read back.
class Pass {
 public:
  Pass(const NodePlan& plan, Record record, const Machine& machine, const Hierarchy& hierarchy,
       const EnforceOptions& options)
      : plan_(plan),
        machine_(machine),
        hierarchy_(hierarchy),
        options_(options),
        saved_(record),
        record_(std::move(record)),
        systemd_(make_systemd_driver(hierarchy, machine)),
        libcgroup_(make_libcgroup_driver(hierarchy)) {}

  Enforced run() && {
    std::vector<Target> targets = targets_of(plan_, record_, machine_, hierarchy_.version());
    // Parents first, since on v1 a child cannot have what its parent lacks.
    const auto depth = [](const Target& target) {
      return std::count(target.name.path.begin(), target.name.path.end(), '/');
    };
    std::stable_sort(targets.begin(), targets.end(),
                     [&](const Target& a, const Target& b) { return depth(a) < depth(b); });

    // Every earlier value is noted before the first write, which may change another cgroup's files too.
    std::vector<Result<Observed>> before;
    for (Target& target : targets) {
      before.push_back(observe(root_, hierarchy_, target));
      if (before.back()) take_on(target, *before.back());
    }
    save();
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const Result<void> settled = before[i] ? settle(targets[i], *before[i]) : Failure(before[i].error());
      if (!settled)
        report(failed({targets[i].name.path, kCgroupItem, std::nullopt, "present", {}, ""}, settled.error().message));
    }
    for (Difference& item : return_cpus(hierarchy_, plan_, targets, machine_.online, options_.returned))
      report(std::move(item));
    for (Difference& item : pin_tasks(hierarchy_, targets)) report(std::move(item));
    save();
    return std::move(result_);
  }

 private:
  // A goal that is to be written, and how it compared before.
  struct Write {
    Goal goal;
    Difference item;
    Result<void> outcome;
  };

  Driver& driver(const CgroupName& name) const { return name.unit.empty() ? *libcgroup_ : *systemd_; }
  bool is_v1_cpuset(const Goal& goal) const { return hierarchy_.is_v1() && goal.file->is_set(); }
  // Reports the item as held back, if it is one to be left alone for now.
  bool postpone(Difference item) {
    const auto found = options_.postponed.find({item.cgroup, item.file});
    if (found == options_.postponed.end()) return false;
    item.state = State::kHeld;
    item.note = found->second;
    report(std::move(item));
    return true;
  }
  void report(Difference item) { result_.items.push_back(std::move(item)); }

  // A node whose /run is full is still better off divided.
  void save() {
    if (record_ == saved_) return;
    const Result<void> saved = record_.empty()
                                   ? remove_path(kRecordFile)
                                   : replace_file(kRecordFile, format_record(record_, hierarchy_.version()));
    if (saved) {
      saved_ = record_;
    } else if (result_.warnings.empty()) {
      result_.warnings.push_back(
          {"state-not-saved", saved.error().message + "; `coreward revert` will not know of these changes"});
    }
  }

  void take_on(Target& target, const Observed& observed) {
    if (!target.planned) return;
    RecordedCgroup& recorded = record_[target.name.path];
    recorded.role = target.role;
    recorded.unit = target.name.unit;
    recorded.kubelet_needs = target.kubelet_needs;
    target.ours = recorded.created = recorded.created || (!observed.exists && !target.name.comes_and_goes());
    for (const Goal& goal : target.goals) {
      if (goal.pending || goal.restoring) continue;
      const auto [entry, is_new] = recorded.limits.try_emplace(goal.file->limit);
      entry->second.kubelet_writes = goal.kubelet_writes;
      if (!is_new) continue;
      // It is what the move will leave, and noting it now spares saving the record again.
      if (is_v1_cpuset(goal) && !observed.text(goal.file->limit))
        entry->second.followed = {std::get<CpuSet>(goal.value)};
      entry->second.had_drop_in = driver(target.name).has_drop_in(target.name, *goal.file);
      const std::string earlier = observed.text(goal.file->limit).value_or("");
      const bool confined_nothing = goal.file->limit == Attribute::kCpus && earlier == machine_.online.str();
      if (!earlier.empty() && !confined_nothing && goal.file->parse(earlier)) entry->second.earlier = earlier;
    }
  }

  Result<void> settle(const Target& target, const Observed& before) {
    if (is_superseded(target, before)) {
      const Result<void> removed = driver(target.name).remove(target.name);
      report(concluded({target.name.path, kCgroupItem, "present", "absent", {}, "the kubelet's pods are elsewhere"},
                       removed));
      if (removed) record_.erase(target.name.path);
      return {};
    }
    std::optional<Difference> structure = compare_structure(target, before, hierarchy_);
    if (structure && postpone(*structure)) {
      if (!before.exists) return {};
      structure.reset();
    }
    const std::size_t first_item = result_.items.size();
    Result<void> prepared = structure ? prepare(target, before) : Result<void>();
    // Read again even if nothing was prepared: a change to an earlier target may have changed this one's files.
    // A folder that we have just made needs no look, since nothing runs in it and every goal is still to be written.
    const bool is_fresh = structure && prepared && !before.exists && target.name.unit.empty();
    const bool is_known = is_fresh || (result_.items.empty() && !structure);
    const Observed observed = is_known ? before : TRY(observe(root_, hierarchy_, target));
    if (!prepared && !observed.exists) return prepared;

    std::vector<Write> writes = choose_writes(target, before, observed);
    write(target.name, writes, held_at_present(target, observed));
    const Observed after = writes.empty() && !is_fresh ? observed : TRY(observe(root_, hierarchy_, target));
    for (const Write& write : writes) read_back(target, write, after);
    if (structure) {
      // Only now: under systemd it is the limits that bring their controllers.
      const bool whole = !compare_structure(target, after, hierarchy_);
      const Result<void> outcome =
          whole || !prepared ? prepared : system_failure("it has only: " + names_of(after.controllers));
      result_.items.insert(result_.items.begin() + static_cast<std::ptrdiff_t>(first_item),
                           concluded(*structure, outcome));
    }
    forget_if_done(target);
    return {};
  }

  // We made a pods cgroup for one driver, and the kubelet uses the other's.
  bool is_superseded(const Target& target, const Observed& observed) const {
    const bool pods_elsewhere =
        !plan_.cgroups.empty() && plan_.cgroups.front().role == Role::kPods && plan_.cgroups.front().kubelet_needs;
    return target.role == Role::kPods && target.ours && !target.planned && pods_elsewhere && observed.exists &&
           is_empty(root_, hierarchy_, target.name);
  }

  Result<void> prepare(const Target& target, const Observed& observed) {
    Controllers missing = needed_controllers(target, observed, hierarchy_);
    if (observed.exists)
      std::erase_if(missing, [&](Controller controller) { return observed.controllers.contains(controller); });
    TRY(driver(target.name).prepare(target, observed, missing));
    if (hierarchy_.is_v1() && missing.contains(Controller::kCpuset))
      return fill_v1_cpusets(hierarchy_, target.name.path);
    return {};
  }

  bool is_half_moved(const Target& target, const Goal& goal) const {
    return is_v1_cpuset(goal) && !goal.pending &&
           record_.at(target.name.path).limits.at(goal.file->limit).followed.size() > 1;
  }

  std::vector<Write> choose_writes(const Target& target, const Observed& before, const Observed& observed) {
    std::vector<Write> writes;
    for (const Goal& goal : target.goals) {
      Difference item = compare_goal(target, goal, observed, hierarchy_, options_.force);
      item.actual = before.text(goal.file->limit);
      if (item.state == State::kInPlace || item.state == State::kStopped) {
        const Result<bool> due = is_due_anyway(target, goal, observed, item);
        item.state = due && *due ? State::kDiffers : State::kInPlace;
        if (!due) item = failed(item, due.error().message);
      }
      if (item.state == State::kDiffers) {
        if (!postpone(item)) writes.push_back({goal, std::move(item), {}});
      } else if (item.state != State::kInPlace) {
        report(std::move(item));
      } else if (goal.restoring) {
        give_back(target, goal);
      }
    }
    return writes;
  }

  // Reasons to write although the file has nothing wrong with it.
  Result<bool> is_due_anyway(const Target& target, const Goal& goal, const Observed& observed, Difference& item) {
    if (goal.pending) return false;
    if (is_half_moved(target, goal) && observed.text(goal.file->limit)) {
      item.note = "the cgroups below it had not all followed";
      return true;
    }
    if (goal.restoring) return !observed.exists && target.name.comes_and_goes() && !is_v1_cpuset(goal);
    if (!options_.ask_systemd || TRY(driver(target.name).remembers(target.name, goal))) return false;
    if (observed.exists && item.actual == item.wanted)
      item.note = "systemd held another value, and would have written it at a reload";
    return true;
  }

  // Any change makes systemd write all of a unit's limits again, so it must be told of one that is being held back.
  std::vector<Goal> held_at_present(const Target& target, const Observed& observed) const {
    std::vector<Goal> held;
    if (target.name.unit.empty()) return held;
    for (const Goal& goal : target.goals) {
      const Difference item = compare_goal(target, goal, observed, hierarchy_, options_.force);
      if (item.state != State::kHeld) continue;
      if (const auto actual = goal.file->parse(item.actual.value_or(""))) held.push_back({goal.file, *actual});
    }
    return held;
  }

  void write(const CgroupName& name, std::vector<Write>& writes, const std::vector<Goal>& held) {
    std::vector<Goal> batch;
    for (const Write& write : writes) {
      if (!is_v1_cpuset(write.goal)) batch.push_back(write.goal);
    }
    if (!batch.empty()) batch.insert(batch.end(), held.begin(), held.end());
    const Result<void> outcome = batch.empty() ? Result<void>() : driver(name).set(name, batch);
    for (Write& write : writes) write.outcome = is_v1_cpuset(write.goal) ? move_cpuset(name.path, write.goal) : outcome;
  }

  Result<void> move_cpuset(const std::string& path, const Goal& goal) {
    const std::string file = goal.file->path(hierarchy_, path);
    const CpuSet current = TRY(CpuSet::parse(TRY(root_.read(file))));
    const auto& wanted = std::get<CpuSet>(goal.value);
    std::vector<CpuSet>& followed = record_[path].limits[goal.file->limit].followed;
    followed = followed_during_move(followed, current, wanted);
    if (!root_.subdirectories(parent_of(file)).empty()) save();
    TRY(move_v1_cpuset(hierarchy_, path, goal, followed));
    followed = {wanted};
    return {};
  }

  // systemd reports success even when its own write failed, so only the file decides.
  void read_back(const Target& target, const Write& write, const Observed& after) {
    const Goal& goal = write.goal;
    const Difference now = compare_goal(target, goal, after, hierarchy_, /*force=*/true);
    // Where the file cannot tell, the writer's word has to do.
    const bool unverifiable =
        now.state == State::kStopped || (is_v1_cpuset(goal) && (goal.restoring || !write.outcome));
    if (unverifiable ? !write.outcome : now.is_drift()) {
      if (!write.outcome) return report(failed(write.item, write.outcome.error().message));
      if (now.state == State::kFailed) return report(failed(write.item, now.note));
      Difference undone = failed(
          write.item,
          fmt::format("it reads {} after the write: another writer has changed it{}", now.actual.value_or("nothing"),
                      target.name.unit.empty() ? "" : ", or systemd could not (see `journalctl -b _PID=1`)"));
      undone.undone = true;
      return report(std::move(undone));
    }
    if (!goal.restoring || write.item.actual) report(concluded(write.item, {}));
    if (goal.restoring) give_back(target, goal);
  }

  // The earlier value is in place again: removes what is left of ours.
  void give_back(const Target& target, const Goal& goal) {
    RecordedCgroup& recorded = record_[target.name.path];
    const Attribute limit = goal.file->limit;
    // The property is what keeps the controller on, and the kubelet exits without that.
    const bool holds_controller =
        recorded.kubelet_needs && (limit == Attribute::kCpus || limit == Attribute::kCpuWeight);
    Result<void> outcome;
    if (!recorded.limits[limit].had_drop_in && !holds_controller)
      outcome = driver(target.name).remove_drop_in(target.name, *goal.file);
    if (limit == Attribute::kCpus && is_v1_cpuset(goal) && target.role != Role::kPods && !target.name.unit.empty() &&
        !recorded.limits[limit].earlier) {
      outcome = release_tasks(hierarchy_, target.name.path);
    }
    if (!outcome)
      return report(
          failed({target.name.path, goal.file->name, std::nullopt, goal.text(), {}, ""}, outcome.error().message));
    recorded.limits.erase(limit);
  }

  void forget_if_done(const Target& target) {
    if (target.planned) return;
    const RecordedCgroup& recorded = record_[target.name.path];
    const auto is_left = [&](const Goal& goal) { return recorded.limits.contains(goal.file->limit); };
    if (std::none_of(target.goals.begin(), target.goals.end(), is_left)) record_.erase(target.name.path);
  }

  const Root root_;
  const NodePlan& plan_;
  const Machine& machine_;
  const Hierarchy& hierarchy_;
  const EnforceOptions& options_;
  Record saved_;
  Record record_;
  std::unique_ptr<Driver> systemd_;
  std::unique_ptr<Driver> libcgroup_;
  Enforced result_;
};

}  // namespace

Enforced enforce(const NodePlan& plan, Record record, const Machine& machine, const Hierarchy& hierarchy,
                 const EnforceOptions& options) {
  return Pass(plan, std::move(record), machine, hierarchy, options).run();
}

}  // namespace coreward
