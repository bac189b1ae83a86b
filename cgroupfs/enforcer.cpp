#include "cgroupfs/enforcer.h"

#include <algorithm>

#include "cgroupfs/observe.h"
#include "cgroupfs/v1_cpusets.h"
#include "cgroupfs/writer.h"

namespace coreward {
namespace {

// A kubelet that starts writes a cgroup several times in a row, so one of its writes may land just after ours.
constexpr int kWriteAttempts = 3;

// One run of observe, compare, log, write and read back.
class Enforcer {
 public:
  Enforcer(Kernel& kernel, const Plan& plan, UndoLog log, const Machine& machine, const EnforceOptions& options)
      : plan_(plan), options_(options), writing_{kernel,        plan,
                                                 machine,       UndoFile(kernel, std::move(log)),
                                                 options.force, options.asks_systemd} {}

  Enforced run() && {
    // Every earlier value is logged before the first write, which may change another subject's values too.
    std::vector<Subject> subjects = subjects_of(plan_);
    std::vector<Result<void>> noted;
    noted.reserve(subjects.size());
    for (Subject& subject : subjects) noted.push_back(note(subject));
    is_saved_ = writing_.undo.save();
    for (std::size_t i = 0; i < subjects.size(); ++i) {
      if (subjects[i].part == Part::kContainers && options_.is_outdated()) continue;
      const Result<void> settled = noted[i].and_then([&] { return settle(subjects[i]); });
      if (!settled) report_failure(subjects[i], settled);
      for (Change& change : writing_.pins.restore()) report(nullptr, std::move(change));
    }
    for (Change& change : return_cpus(writing_.kernel, plan_, options_.returned)) report(nullptr, std::move(change));
    (void)writing_.undo.save();

    Enforced enforced;
    for (auto& [position, change] : changes_) enforced.changes.push_back(std::move(change));
    if (const Result<void>& saved = writing_.undo.status(); !saved)
      enforced.warnings.push_back(
          {"state-not-saved", saved.error().message + "; nothing is changed that `coreward revert` could not undo"});
    return enforced;
  }

 private:
  Writer& writer_of(const Desired& desired) const {
    const Via via = plan_.row(desired).via;
    return via == Via::kStructure    ? *structure_
           : via == Via::kCgroupFile ? *files_
           : via == Via::kTasks      ? *tasks_
                                     : *quiet_;
  }

  // The changes keep the order of the plan, and those that it does not list come last.
  void report(const Desired* desired, Change change) {
    const std::size_t position =
        desired != nullptr ? static_cast<std::size_t>(desired - plan_.desired.data()) : plan_.desired.size();
    if (change.outcome != Outcome::kInPlace) changes_.emplace(position, std::move(change));
  }

  void report_failure(const Subject& subject, const Result<void>& failure) {
    const Desired* const first = subject.items.empty() ? nullptr : subject.items.front().desired;
    if (subject.cgroup == nullptr)
      return report(first, compare(plan_, subject, subject.items.front(), true).after(failure));
    const Change change{.resource = {Kind::kCgroup, subject.cgroup->name.path},
                        .file = row_of(Kind::kCgroup).file,
                        .to = kPresent,
                        .part = subject.part,
                        .workload = subject.cgroup->workload};
    report(first, change.after(failure));
  }

  Result<void> look_at(Subject& subject) const {
    return observe(writing_.kernel.root(), writing_.hierarchy, plan_, subject);
  }

  Result<void> note(Subject& subject) {
    if (subject.cgroup != nullptr) TRY(look_at(subject));
    for (const Subject::Item& item : subject.items) {
      if (!item.desired->restoring) TRY(writer_of(*item.desired).note(subject, item));
    }
    return {};
  }

  // Whether the writes so far may have changed what was read of the subject. Tasks have not been read yet.
  bool is_stale(const Subject& subject) const {
    if (subject.part != Part::kQuiet) return subject.cgroup == nullptr || !written_kinds_.empty();
    const Desired& desired = *subject.items.front().desired;
    // The kernel judges a partition anew when its CPUs change.
    if (desired.kind() == Kind::kPartition) return desired.seen && written_kinds_.contains(Kind::kExclusiveCpus);
    // Making or ending a partition rewrites the mask of every kernel thread.
    return desired.kind() == Kind::kThreadAffinity && desired.seen &&
           std::ranges::any_of(written_kinds_, is_for_partitions);
  }

  Result<void> settle(Subject& subject) {
    const std::vector<Subject::Item> at_first =
        subject.cgroup != nullptr ? subject.items : std::vector<Subject::Item>();
    if (is_stale(subject)) TRY(look_at(subject));
    // A cgroup and its controllers come before its values, since only then can those be read.
    std::vector<Write> writes;
    for (const bool is_structure : {true, false}) {
      std::vector<Write> due;
      for (std::size_t i = 0; i < subject.items.size(); ++i) {
        if ((plan_.row(*subject.items[i].desired).via == Via::kStructure) != is_structure) continue;
        if (auto write = choose(subject, subject.items[i], at_first.empty() ? nullptr : &at_first[i]))
          due.push_back(*std::move(write));
      }
      TRY(write(subject, due));
      std::ranges::move(due, std::back_inserter(writes));
      if (!subject.exists && !subject.is_stopped() && subject.is_planned()) break;
    }
    for (int attempt = 1; !writes.empty(); ++attempt) {
      std::erase_if(writes, [&](const Write& one) { return conclude(subject, one, attempt < kWriteAttempts); });
      TRY(write(subject, writes));
    }
    return subject.cgroup != nullptr ? forget_if_done(subject) : Result<void>();
  }

  // Returns the write that is due for the item. Otherwise it reports why there is none.
  std::optional<Write> choose(const Subject& subject, const Subject::Item& item, const Subject::Item* at_first) {
    const Desired& desired = *item.desired;
    if (desired.restoring && waits_for_cpuset_above(desired)) return std::nullopt;
    Writer& writer = writer_of(desired);
    Change change = compare(plan_, subject, item, options_.force);
    // The value is shown as the pass found it, unless it was right then and has been changed since.
    if (at_first != nullptr && at_first->reading.value != item.reading.value &&
        at_first->reading.value != desired.value)
      change.from = compare(plan_, subject, *at_first, true).from;
    if (change.outcome == Outcome::kInPlace || change.outcome == Outcome::kStopped) {
      const Result<std::optional<std::string>> reason = writer.reason_to_write(subject, item);
      change = reason ? change.with(*reason ? Outcome::kDiffers : Outcome::kInPlace, reason->value_or(""))
                      : change.after(Failure(reason.error()));
    }
    if (change.outcome == Outcome::kDiffers) {
      if (const auto postponed = options_.postponed.find(desired.resource); postponed != options_.postponed.end()) {
        change = change.with(Outcome::kHeld, postponed->second);
      } else if (is_saved_ || desired.restoring || writer.could_be_undone(subject, desired)) {
        return Write{&item, std::move(change)};
      } else {
        change = change.with(Outcome::kFailed,
                             "it is not changed, since that cannot be recorded: " + is_saved_.error().message);
      }
    }
    finish(subject, desired, std::move(change));
    return std::nullopt;
  }

  // A restored v1 cpuset gets only what its parent has, so it waits until the tree above it has moved.
  bool waits_for_cpuset_above(const Desired& desired) const {
    if (!writing_.hierarchy.is_v1() || is_for_quiet_cpus(desired.kind()) || !plan_.row(desired).holds_cpus())
      return false;
    return std::ranges::any_of(changes_, [&](const auto& entry) {
      const Resource& other = entry.second.resource;
      return entry.second.is_drift() && other.kind == desired.kind() &&
             is_within(desired.resource.subject, other.subject);
    });
  }

  // All of `writes` have the same writer.
  Result<void> write(Subject& subject, std::vector<Write>& writes) {
    if (writes.empty()) return {};
    writer_of(*writes.front().item->desired).write(subject, writes);
    for (const Write& one : writes) written_kinds_.insert(one.item->desired->kind());
    return look_at(subject);
  }

  // Returns false if somebody has undone the write at once, and it is to be made again.
  bool conclude(const Subject& subject, const Write& write, bool may_repeat) {
    const Desired& desired = *write.item->desired;
    Change change = writer_of(desired).read_back(subject, write);
    if (change.was_overwritten && may_repeat && !desired.restoring &&
        compare(plan_, subject, *write.item, options_.force).outcome == Outcome::kDiffers)
      return false;
    finish(subject, desired, std::move(change));
    return true;
  }

  // A resource leaves the undo log once it has its earlier value again, or never can.
  void finish(const Subject& subject, const Desired& desired, Change change) {
    if (desired.restoring && !change.is_drift() && writing_.undo.log.find(desired.resource) != nullptr) {
      const Result<void> let_go = writer_of(desired).let_go(subject, desired);
      if (let_go) writing_.undo.log.entries.erase(desired.resource);
      if (!let_go) change = change.after(let_go);
    }
    report(&desired, std::move(change));
  }

  // Drops a cgroup from the log once all is restored. What is still there then is the kubelet's to write, or is widened
  // for a cgroup below it.
  Result<void> forget_if_done(const Subject& subject) {
    UndoLog& log = writing_.undo.log;
    const Cgroup& cgroup = *subject.cgroup;
    const auto is_left = [&](const Subject::Item& item) { return log.find(item.desired->resource) != nullptr; };
    const bool is_gone = is_workload(cgroup.role) && !subject.exists;
    if (subject.is_planned() || (cgroup.stays_in_log && !is_gone) || std::ranges::any_of(subject.items, is_left))
      return {};
    for (const Resource& resource : log.files_of(cgroup.name.path)) {
      const UndoEntry& entry = log.entries.at(resource);
      if (entry.cleared)
        TRY(writing_.driver(cgroup).put_back(cgroup.name, writing_.hierarchy.row(resource.kind), *entry.cleared));
      if (!entry.was_widened) log.entries.erase(resource);
    }
    if (log.files_of(cgroup.name.path).empty()) log.cgroups.erase(cgroup.name.path);
    return {};
  }

  const Plan& plan_;
  const EnforceOptions& options_;
  Writing writing_;
  const std::unique_ptr<Writer> structure_ = make_structure_writer(writing_);
  const std::unique_ptr<Writer> files_ = make_cgroup_file_writer(writing_);
  const std::unique_ptr<Writer> tasks_ = make_tasks_writer(writing_);
  const std::unique_ptr<Writer> quiet_ = make_quiet_writer(writing_);
  Result<void> is_saved_;  // whether the file took the earlier values of this pass
  std::set<Kind> written_kinds_;
  std::multimap<std::size_t, Change> changes_;
};

}  // namespace

bool Writer::could_be_undone(const Subject& /*subject*/, const Desired& desired) const {
  const UndoEntry* const saved = writing_.undo.saved().find(desired.resource);
  const UndoEntry* const entry = writing_.undo.log.find(desired.resource);
  return saved != nullptr && entry != nullptr && *saved == *entry;
}

Enforced enforce(Kernel& kernel, const Plan& plan, UndoLog log, const Machine& machine, const EnforceOptions& options) {
  return Enforcer(kernel, plan, std::move(log), machine, options).run();
}

}  // namespace coreward
