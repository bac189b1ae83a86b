#include "cgroupfs/enforcer.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include <fmt/core.h>

#include "cgroupfs/cgroup_files.h"
#include "cgroupfs/cpuset_move.h"
#include "cgroupfs/driver.h"
#include "cgroupfs/host_tasks.h"
#include "cgroupfs/pinned_threads.h"
#include "cgroupfs/record_file.h"
#include "cgroupfs/tunables.h"
#include "cgroupfs/v1_cpusets.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// A kubelet that starts writes a cgroup several times in a row, so one of its writes may land just after ours.
constexpr int kWriteAttempts = 3;

// One run of observe, record, write and read back.
class Pass {
 public:
  Pass(Kernel& kernel, Record record, const Machine& machine, const EnforceOptions& options)
      : kernel_(kernel),
        hierarchy_(kernel.hierarchy()),
        machine_(machine),
        options_(options),
        saved_(record),
        record_(std::move(record)) {}

  Enforced run(const NodePlan& plan) && {
    std::vector<CgroupPlan> cgroups = with_undo(plan, record_, machine_);
    // Parents first, since on v1 a child cannot have what its parent lacks.
    const auto depth = [](const CgroupPlan& cgroup) { return std::ranges::count(cgroup.name.path, '/'); };
    std::ranges::stable_sort(cgroups, [&](const auto& a, const auto& b) { return depth(a) < depth(b); });

    // Every earlier value is recorded before the first write, which may change another cgroup's files too.
    std::vector<Result<Observed>> before;
    for (CgroupPlan& cgroup : cgroups) {
      before.push_back(look_at(cgroup));
      const Result<void> recorded = before.back() ? record_earlier_values(cgroup, *before.back()) : Result<void>();
      if (!recorded) before.back() = Failure(recorded.error());
    }
    for (const WantedTunable& want : plan.tunables) record_earlier_value(want);
    is_recorded_ = save();
    for (const WantedTunable& want : plan.tunables) settle(want);
    for (std::size_t i = 0; i < cgroups.size() && !options_.is_outdated(); ++i) {
      const Result<void> settled = before[i] ? settle(cgroups[i], *before[i]) : Failure(before[i].error());
      if (!settled)
        report(concluded({.cgroup = cgroups[i].name.path, .file = kCgroupItem, .wanted = "present"}, settled));
      keep_pins();
    }
    for (Difference& difference : return_cpus(kernel_, plan, machine_.online, options_.returned))
      report(std::move(difference));
    std::erase_if(cgroups, [&](const CgroupPlan& one) { return !saved_.find(one.name.path, Attribute::kCpus); });
    for (Difference& difference : pin_tasks(kernel_, cgroups, [this] { pins_.note(); })) report(std::move(difference));
    keep_pins();
    (void)save();
    result_.record_has_tunables = !record_.tunables.empty();
    return std::move(result_);
  }

 private:
  // A value that is to be written, and how it compared before.
  struct Write {
    WantedValue want;
    Difference difference;
    Result<void> outcome{};
  };

  Result<Observed> look_at(const CgroupPlan& cgroup) const { return observe(kernel_.root(), hierarchy_, cgroup); }
  Driver& driver(const CgroupPlan& cgroup) const {
    return is_workload(cgroup.role) ? *containers_ : cgroup.name.unit.empty() ? *libcgroup_ : *systemd_;
  }
  bool is_v1_cpuset(const WantedValue& want) const { return hierarchy_.is_v1() && want.file->holds_cpu_list(); }
  // Such a change takes many writes, so the record notes how far it has come.
  bool moves_v1_tree(const CgroupPlan& cgroup, const WantedValue& want) const {
    return is_v1_cpuset(want) && !is_workload(cgroup.role);
  }
  void report(Difference difference) { result_.items.push_back(std::move(difference)); }
  // Reports the difference as held back, if it is one to be left alone for now.
  bool postpone(Difference difference) {
    const auto found = options_.postponed.find({difference.cgroup, difference.file});
    if (found == options_.postponed.end()) return false;
    difference.state = State::kHeld;
    difference.note = found->second;
    report(std::move(difference));
    return true;
  }

  Result<void> save() {
    if (record_ == saved_ && !record_.differs_from_file) return {};
    Result<void> saved = record_.may_be_saved.and_then([&] {
      return record_.empty() ? kernel_.remove_path(kRecordFile)
                             : kernel_.replace_file(kRecordFile, format_record(record_, hierarchy_.version()));
    });
    if (saved) {
      record_.differs_from_file = false;
      saved_ = record_;
    } else if (result_.warnings.empty()) {
      result_.warnings.push_back(
          {"state-not-saved", saved.error().message + "; nothing is changed that `coreward revert` could not undo"});
    }
    return saved;
  }

  // Reports the difference as failed if the record could not be saved, unless the file has what it needs already.
  bool is_unrecorded(const Difference& difference, bool is_in_file) {
    if (is_recorded_ || is_in_file) return false;
    report(failed(difference, "it is not changed, since that cannot be recorded: " + is_recorded_.error().message));
    return true;
  }

  void keep_pins() {
    for (Difference& difference : pins_.restore()) report(std::move(difference));
  }

  // v1 gives a cgroup only what its parent has, so the move will widen these.
  void record_narrow_ancestors(const std::string& path, const WantedValue& want) {
    for (const std::string& level : levels_of(parent_of(path))) {
      const std::optional<CpuSet> set = CgroupFiles{kernel_.root(), hierarchy_, level}.cpuset(want.file->name);
      if (set && !set->includes(std::get<CpuSet>(want.value)))
        record_.cgroups[level].values.try_emplace(want.attribute,
                                                  RecordedValue{.earlier = set->str(), .was_widened = true});
    }
  }

  Result<void> record_earlier_values(CgroupPlan& cgroup, const Observed& observed) {
    if (!cgroup.is_planned() || (is_workload(cgroup.role) && !observed.exists)) return {};
    RecordedCgroup& recorded = record_.enter(cgroup);
    cgroup.is_ours = recorded.created = recorded.created || (!observed.exists && !cgroup.comes_and_goes());
    for (const WantedValue& want : cgroup.wants) {
      if (want.pending || want.restoring) continue;
      const bool may_be_written = !recorded.values.contains(want.attribute) || !observed.meets(want);
      std::optional<ClearedProperty> cleared;
      if (may_be_written) cleared = TRY(driver(cgroup).property_in_the_way(cgroup.name, *want.file));
      if (may_be_written && moves_v1_tree(cgroup, want)) record_narrow_ancestors(cgroup.name.path, want);
      const auto [entry, is_new] = recorded.values.try_emplace(want.attribute);
      RecordedValue& value = entry->second;
      if (cleared) value.cleared = cleared;
      value.kubelet_writes = cgroup.kubelet_writes.contains(want.attribute);
      const std::optional<std::string> actual = observed.text(want.attribute);
      value.earlier = earlier_to_record(cgroup, want, actual, is_new ? nullptr : &value, machine_);
      if (!is_new) continue;
      value.had_drop_in = driver(cgroup).has_drop_in(cgroup.name, *want.file);
      if (moves_v1_tree(cgroup, want) && want.attribute == Attribute::kCpus && value.earlier)
        value.had_no_tasks =
            tasks_below(kernel_.root(), hierarchy_.folder(Controller::kCpuset, cgroup.name.path)).empty();
      // This is what the move will leave, and noting it now spares saving the record again.
      if (moves_v1_tree(cgroup, want) && !actual) value.followed = {std::get<CpuSet>(want.value)};
    }
    return {};
  }

  void record_earlier_value(const WantedTunable& want) {
    if (want.restoring) return;
    RecordedTunable& recorded = record_.tunables[want.id];
    if (std::exchange(recorded.earlier, want.earlier) != want.earlier) recorded.refusal.clear();
    const bool goes_through_socket = file_for(want.id.tunable).writer == TunableFile::Writer::kIrqbalanceSocket;
    if (is_same_value(want.id.tunable, want.actual, want.value, machine_.online)) {
      if (!goes_through_socket) recorded.written.assign(want.actual == want.earlier ? 0 : 1, want.actual);
      return;
    }
    // If we are killed, the next run has to know each of these as ours.
    if (goes_through_socket && recorded.written.empty()) recorded.written = {want.actual};
    for (const std::string& value : want.fallbacks) {
      if (!is_among(recorded.written, value)) recorded.written.push_back(value);
    }
    if (!is_among(recorded.written, want.value)) recorded.written.push_back(want.value);
  }

  void settle(WantedTunable want) {
    const Tunable tunable = want.id.tunable;
    // The rules saw this thread before the kernel rewrote its mask for a partition.
    if (tunable == Tunable::kThreadAffinity && partition_has_changed_)
      want.actual = read_tunable(kernel_.root(), want.id).value_or(std::nullopt).value_or(want.actual);
    Difference difference = compare_tunable(want, machine_.online);
    if (difference.state == State::kDiffers) {
      const auto in_file = saved_.tunables.find(want.id);
      const bool is_in_file =
          want.restoring || (in_file != saved_.tunables.end() && in_file->second == record_.tunables[want.id]);
      if (postpone(difference) || is_unrecorded(difference, is_in_file)) return;
      partition_has_changed_ = partition_has_changed_ || tunable == Tunable::kPartition;
      difference = write(want, std::move(difference));
    }
    if (want.restoring && !difference.is_drift()) record_.tunables.erase(want.id);
    if (difference.state != State::kInPlace) report(std::move(difference));
  }

  Difference write(const WantedTunable& want, Difference difference) {
    const Tunable tunable = want.id.tunable;
    const TunableFile::Writer writer = file_for(tunable).writer;
    const Result<std::string> taken = write_tunable(kernel_, want);
    const Result<std::optional<std::string>> now = read_tunable(kernel_.root(), want.id);
    if (now && !*now) {
      // Its device, process or container has gone meanwhile, which is no failure.
      record_.tunables.erase(want.id);
      difference.state = State::kInPlace;
      return difference;
    }
    RecordedTunable& recorded = record_.tunables.try_emplace(want.id, RecordedTunable{want.earlier}).first->second;
    if (!taken && is_lasting_refusal(tunable, taken.error())) {
      recorded = {.earlier = want.actual, .refusal = "the kernel refuses to move them"};
      difference.state = State::kUnmovable;
      return difference;
    }
    if (!taken || !now) return failed(std::move(difference), (taken ? now.error() : taken.error()).message);
    // The kernel cuts a thread's mask down to its cpuset.
    if (writer == TunableFile::Writer::kFile && !is_same_value(tunable, **now, *taken, machine_.online))
      return failed(std::move(difference), fmt::format("it reads {} after the write", in_quotes(**now)));
    recorded.written = {writer == TunableFile::Writer::kIrqbalanceSocket ? *taken : **now};
    if (*taken != want.value) difference.note += fmt::format("; the CPUs {} have no free interrupt vector", want.value);
    difference.wanted = *taken;
    return concluded(std::move(difference), {});
  }

  Result<void> settle(const CgroupPlan& cgroup, const Observed& before) {
    if (cgroup.is_left_alone && before.exists) return {};
    if (cgroup.is_superseded && before.exists && is_empty(kernel_.root(), hierarchy_, cgroup.name)) {
      report(concluded({.cgroup = cgroup.name.path,
                        .file = kCgroupItem,
                        .actual = "present",
                        .wanted = "absent",
                        .note = "the kubelet's pods are elsewhere"},
                       remove(cgroup)));
      return {};
    }
    std::optional<Difference> structure = compare_structure(cgroup, before, hierarchy_);
    // The kubelet exits without its reserved cgroups, and an empty one needs no undoing.
    const bool needs_no_record =
        saved_.cgroups.contains(cgroup.name.path) || (cgroup.kubelet_needs && cgroup.role != Role::kPods);
    if (structure && (postpone(*structure) || is_unrecorded(*structure, needs_no_record))) {
      if (!before.exists) return {};
      structure.reset();
    }
    const auto position = static_cast<std::ptrdiff_t>(result_.items.size());
    Result<void> prepared = structure ? prepare(cgroup, before) : Result<void>();
    // A change to an earlier cgroup may have changed this one's files, so we read them again. A folder that we have
    // just made needs no look, since nothing runs in it and every value is still to be written.
    const bool is_fresh = structure && prepared && !before.exists && cgroup.name.unit.empty();
    const bool is_known = is_fresh || (result_.items.empty() && !structure);
    const Observed observed = is_known ? before : TRY(look_at(cgroup));
    if (!prepared && !observed.exists) return prepared;

    std::vector<Write> writes = choose_writes(cgroup, before, observed);
    if (!writes.empty()) write(cgroup, writes, observed);
    Observed after = writes.empty() && !is_fresh ? observed : TRY(look_at(cgroup));
    const auto is_undone = [&](const Write& write) {
      return write.outcome && !write.want.restoring &&
             compare_value(cgroup, write.want, after, hierarchy_, options_.force).state == State::kDiffers;
    };
    for (int attempt = 1; attempt < kWriteAttempts && std::ranges::any_of(writes, is_undone); ++attempt) {
      write(cgroup, writes, after);
      after = TRY(look_at(cgroup));
    }
    for (const Write& write : writes) read_back(cgroup, write, after);
    if (structure) {
      // This is judged last, because under systemd it is the limits that bring their controllers.
      const bool whole = !compare_structure(cgroup, after, hierarchy_);
      const Result<void> outcome =
          whole || !prepared ? prepared : system_failure("it has only: " + names_of(after.controllers));
      result_.items.insert(result_.items.begin() + position, concluded(*structure, outcome));
    }
    const auto is_left = [&](const WantedValue& want) { return record_.find(cgroup.name.path, want.attribute); };
    return cgroup.is_planned() || std::ranges::any_of(cgroup.wants, is_left) ? Result<void>() : forget(cgroup);
  }

  // What is still in its entry is the kubelet's to write, or is widened for a cgroup below it.
  Result<void> forget(const CgroupPlan& cgroup) {
    std::map<Attribute, RecordedValue>& values = record_.cgroups[cgroup.name.path].values;
    for (const auto& [attribute, value] : values) {
      if (value.cleared)
        TRY(driver(cgroup).put_back(cgroup.name, file_for(hierarchy_.version(), attribute), *value.cleared));
    }
    std::erase_if(values, [](const auto& entry) { return !entry.second.was_widened; });
    if (values.empty()) record_.cgroups.erase(cgroup.name.path);
    return {};
  }

  // rmdir refuses if a process has arrived since we looked, where libcgroup would move it out.
  Result<void> remove(const CgroupPlan& cgroup) {
    TRY(driver(cgroup).release(cgroup.name));
    for (const std::string& folder : hierarchy_.folders(cgroup.name.path)) TRY(kernel_.remove_path(folder));
    record_.cgroups.erase(cgroup.name.path);
    return {};
  }

  Result<void> prepare(const CgroupPlan& cgroup, const Observed& observed) {
    Controllers missing = needed_controllers(cgroup, observed, hierarchy_);
    if (observed.exists)
      std::erase_if(missing, [&](Controller controller) { return observed.controllers.contains(controller); });
    if (missing.contains(Controller::kCpuset)) pins_.note();
    // A driver counts on the values to bring their controllers, and without the record those are not written.
    CgroupPlan to_prepare = cgroup;
    if (!is_recorded_)
      std::erase_if(to_prepare.wants, [&](const auto& want) { return !saved_.find(cgroup.name.path, want.attribute); });
    TRY(driver(cgroup).prepare(to_prepare, observed, missing));
    if (hierarchy_.is_v1() && missing.contains(Controller::kCpuset)) return fill_v1_cpusets(kernel_, cgroup.name.path);
    return {};
  }

  std::vector<Write> choose_writes(const CgroupPlan& cgroup, const Observed& before, const Observed& observed) {
    std::vector<Write> writes;
    for (const WantedValue& want : cgroup.wants) {
      // A restored v1 cpuset gets only what its parent has, so it waits until the tree above it has moved.
      const auto is_stuck_above = [&](const Difference& item) {
        return item.is_drift() && item.file == want.file->name && is_within(cgroup.name.path, item.cgroup);
      };
      if (want.restoring && is_v1_cpuset(want) && std::ranges::any_of(result_.items, is_stuck_above)) continue;
      Difference difference = compare_value(cgroup, want, observed, hierarchy_, options_.force);
      // A value that was right when the pass began has been changed since, and is shown as it is now.
      if (before.text(want.attribute) != difference.wanted) difference.actual = before.text(want.attribute);
      if (difference.state == State::kInPlace || difference.state == State::kStopped) {
        const Result<bool> due = needs_write_despite_match(cgroup, want, observed, difference);
        difference.state = due && *due ? State::kDiffers : State::kInPlace;
        if (!due) difference = failed(difference, due.error().message);
      }
      if (difference.state == State::kDiffers) {
        const RecordedValue* in_file = saved_.find(cgroup.name.path, want.attribute);
        const RecordedValue* recorded = record_.find(cgroup.name.path, want.attribute);
        const bool is_in_file = want.restoring || (in_file != nullptr && recorded != nullptr && *in_file == *recorded);
        if (!postpone(difference) && !is_unrecorded(difference, is_in_file))
          writes.push_back({want, std::move(difference)});
      } else if (difference.state != State::kInPlace) {
        report(std::move(difference));
      } else if (want.restoring) {
        finish_restoring(cgroup, want);
      }
    }
    return writes;
  }

  // Reasons to write although the file has nothing wrong with it.
  Result<bool> needs_write_despite_match(const CgroupPlan& cgroup, const WantedValue& want, const Observed& observed,
                                         Difference& difference) {
    if (want.pending || !want.held_because.empty() || is_workload(cgroup.role)) return false;
    const RecordedValue* recorded = record_.find(cgroup.name.path, want.attribute);
    if (recorded != nullptr && recorded->followed.size() > 1 && observed.text(want.attribute)) {
      difference.note = "the cgroups below it had not all followed";
      return true;
    }
    // A stopped service has no file, and systemd still holds our value for its next start.
    if (want.restoring) return !observed.exists && cgroup.comes_and_goes() && !is_v1_cpuset(want);
    if (!options_.ask_systemd || TRY(driver(cgroup).remembers(cgroup.name, want))) return false;
    if (observed.exists && difference.actual == difference.wanted)
      difference.note = "systemd held another value, and would have written it at a reload";
    return true;
  }

  void write(const CgroupPlan& cgroup, std::vector<Write>& writes, const Observed& observed) {
    std::vector<WantedValue> batch;
    for (const Write& write : writes) {
      if (write.want.file->holds_cpu_list() && !is_workload(cgroup.role)) pins_.note();
      if (!moves_v1_tree(cgroup, write.want)) batch.push_back(write.want);
    }
    // Any change makes systemd write all of a unit's limits again. Where we hold one back, it gets the present value.
    for (const WantedValue& want : cgroup.wants) {
      if (batch.empty() || cgroup.name.unit.empty()) break;
      const Difference difference = compare_value(cgroup, want, observed, hierarchy_, options_.force);
      const std::optional<AttributeValue> actual = want.file->parse(difference.actual.value_or(""));
      if (difference.state == State::kHeld && actual) batch.push_back(wanted_in(*want.file, *actual));
    }
    const Result<void> outcome = batch.empty() ? Result<void>() : driver(cgroup).set(cgroup.name, batch);
    for (Write& write : writes)
      write.outcome = moves_v1_tree(cgroup, write.want) ? move_cpuset(cgroup.name.path, write.want) : outcome;
  }

  Result<void> move_cpuset(const std::string& path, const WantedValue& want) {
    const std::string file = hierarchy_.path(*want.file, path);
    const CpuSet current = TRY(kernel_.root().read(file).and_then(CpuSet::parse));
    const auto& wanted = std::get<CpuSet>(want.value);
    std::vector<CpuSet>& followed = record_.cgroups[path].values[want.attribute].followed;
    followed = followed_during_move(followed, current, wanted);
    if (!kernel_.root().subdirectories(parent_of(file)).empty()) (void)save();
    TRY(move_v1_cpuset(kernel_, path, want, followed));
    followed = {wanted};
    return {};
  }

  // systemd reports success even when its own write failed, so only the file decides.
  void read_back(const CgroupPlan& cgroup, const Write& write, const Observed& after) {
    const WantedValue& want = write.want;
    const Difference now = compare_value(cgroup, want, after, hierarchy_, /*force=*/true);
    // A stopped service has no file, and one v1 cpuset does not show the tree around it. There the outcome decides.
    const bool unverifiable =
        now.state == State::kStopped || (is_v1_cpuset(want) && (want.restoring || !write.outcome));
    // A transient unit is gone for good when it stops, and takes our value with it.
    const bool is_gone = !after.exists && !write.outcome && write.outcome.error().error_number == ENOENT;
    if (is_gone && cgroup.is_beside_daemon) return;
    if (unverifiable ? !write.outcome : now.is_drift()) {
      if (!write.outcome) return report(failed(write.difference, write.outcome.error().message));
      if (now.state == State::kFailed) return report(failed(write.difference, now.note));
      Difference overwritten = failed(
          write.difference,
          fmt::format("it reads {} after the write: another writer has changed it{}", now.actual.value_or("nothing"),
                      cgroup.name.unit.empty() ? "" : ", or systemd could not (see `journalctl -b _PID=1`)"));
      overwritten.was_overwritten = true;
      return report(std::move(overwritten));
    }
    if (!want.restoring || write.difference.actual) report(concluded(write.difference, {}));
    if (want.restoring) finish_restoring(cgroup, want);
  }

  // The earlier value is in place again: removes what is left of ours.
  void finish_restoring(const CgroupPlan& cgroup, const WantedValue& want) {
    RecordedCgroup& recorded = record_.cgroups[cgroup.name.path];
    const RecordedValue& value = recorded.values[want.attribute];
    const bool is_cpus = want.attribute == Attribute::kCpus;
    // The property is what keeps the controller on, and the kubelet exits without that.
    const bool holds_controller = recorded.kubelet_needs && (is_cpus || want.attribute == Attribute::kCpuWeight);
    Result<void> outcome;
    if (value.cleared) outcome = driver(cgroup).put_back(cgroup.name, *want.file, *value.cleared);
    if (outcome && !value.had_drop_in && !holds_controller)
      outcome = driver(cgroup).remove_drop_in(cgroup.name, *want.file);
    if (is_cpus && moves_v1_tree(cgroup, want) && cgroup.role != Role::kPods && !cgroup.name.unit.empty() &&
        (!value.earlier || value.had_no_tasks)) {
      pins_.note();
      outcome = release_tasks(kernel_, cgroup.name.path);
    }
    if (!outcome)
      return report(concluded({.cgroup = cgroup.name.path, .file = want.file->name, .wanted = want.text()}, outcome));
    recorded.values.erase(want.attribute);
  }

  Kernel& kernel_;
  const Hierarchy& hierarchy_;
  const Machine& machine_;
  const EnforceOptions& options_;
  Record saved_;
  Record record_;
  Result<void> is_recorded_;  // whether the file took the earlier values of this pass
  PinKeeper pins_{kernel_, record_};
  const std::unique_ptr<Driver> containers_ = make_container_driver(kernel_);
  const std::unique_ptr<Driver> systemd_ = make_systemd_driver(kernel_, machine_);
  const std::unique_ptr<Driver> libcgroup_ = make_libcgroup_driver(kernel_);
  bool partition_has_changed_ = false;
  Enforced result_;
};

}  // namespace

Enforced enforce(Kernel& kernel, const NodePlan& plan, Record record, const Machine& machine,
                 const EnforceOptions& options) {
  return Pass(kernel, std::move(record), machine, options).run(plan);
}

}  // namespace coreward
