// Writes a cgroup's files, through its driver or, for a v1 cpuset of the host, as a move of the whole tree.
#include <cerrno>

#include <fmt/core.h>

#include "cgroupfs/cpuset_move.h"
#include "cgroupfs/host_tasks.h"
#include "cgroupfs/observe.h"
#include "cgroupfs/v1_cpusets.h"
#include "cgroupfs/writer.h"

namespace coreward {
namespace {

class CgroupFileWriter final : public Writer {
 public:
  using Writer::Writer;

  Result<void> note(const Subject& subject, const Subject::Item& item) override {
    const Cgroup& cgroup = *subject.cgroup;
    const Desired& desired = *item.desired;
    if (desired.pending || (is_workload(cgroup.role) && !subject.exists)) return {};
    UndoLog& log = writing_.undo.log;
    Driver& driver = writing_.driver(cgroup);
    const bool is_new = log.find(desired.resource) == nullptr;
    const bool may_be_written = is_new || !is_in_place(desired, item.reading, plan().online);
    std::optional<ClearedProperty> cleared;
    if (may_be_written) cleared = TRY(driver.property_in_the_way(cgroup.name, plan().row(desired)));
    const bool moves_tree = moves_v1_tree(cgroup, desired);
    if (may_be_written && moves_tree) TRY(note_narrow_ancestors(desired));
    const bool had_no_tasks =
        is_new && moves_tree && desired.kind() == Kind::kCpus && TRY(tasks_in_cpuset(cgroup)).empty();

    log.enter(cgroup);
    UndoEntry& entry = log.enter(&cgroup, desired, item.reading.value, plan().online);
    if (cleared) entry.cleared = cleared;
    if (!is_new) return {};
    entry.had_drop_in = driver.has_drop_in(cgroup.name, plan().row(desired));
    entry.had_no_tasks = had_no_tasks && entry.earlier;
    // This is what the move will leave, and noting it now spares saving the log again.
    if (moves_tree && !item.reading.value) entry.written = {desired.value};
    return {};
  }

  // A quota changes at every resize, so a log that only stands in for an unreadable file cannot vouch for it.
  bool could_be_undone(const Subject& subject, const Desired& desired) const override {
    return (desired.kind() != Kind::kCpuQuota || writing_.undo.log.may_be_saved) &&
           Writer::could_be_undone(subject, desired);
  }

  Result<std::optional<std::string>> reason_to_write(const Subject& subject, const Subject::Item& item) override {
    const Desired& desired = *item.desired;
    if (desired.pending || !desired.held_because.empty() || is_workload(subject.cgroup->role)) return std::nullopt;
    const UndoEntry* const entry = writing_.undo.log.find(desired.resource);
    if (is_v1_cpuset(desired) && entry != nullptr && entry->written.size() > 1 && item.reading.value)
      return "the cgroups below it had not all followed";
    // A stopped service has no file, and systemd still holds our value for its next start.
    if (desired.restoring)
      return subject.is_stopped() && !is_v1_cpuset(desired) ? std::optional(desired.reason) : std::nullopt;
    if (!writing_.asks_systemd || TRY(writing_.driver(*subject.cgroup).remembers(subject.cgroup->name, desired)))
      return std::nullopt;
    if (subject.is_stopped()) return subject.cgroup->name.unit + " is not running";
    return item.reading.value == desired.value ? "systemd held another value, and would have written it at a reload"
                                               : "";
  }

  void write(const Subject& subject, std::span<Write> writes) override {
    const Cgroup& cgroup = *subject.cgroup;
    std::vector<Desired> batch;
    for (Write& write : writes) {
      const Desired& desired = *write.item->desired;
      const bool may_reset_pins = plan().row(desired).holds_cpus() && !is_placed(cgroup.role);
      const Result<void> noted = may_reset_pins ? writing_.pins.note() : Result<void>();
      write.outcome = cgroup.is_of_host() ? noted : Result<void>();
      if (write.outcome && !moves_v1_tree(cgroup, desired)) batch.push_back(desired);
    }
    // Any change makes systemd write all of a unit's limits again. Where we hold one back, it gets the present value.
    for (const Subject::Item& item : subject.items) {
      if (batch.empty() || cgroup.name.unit.empty()) break;
      const std::optional<Value>& now = item.reading.value;
      if (now && !std::holds_alternative<std::string>(*now) &&
          compare(plan(), subject, item, writing_.force).outcome == Outcome::kHeld)
        batch.push_back({item.desired->resource, *now});
    }
    const Result<void> outcome = batch.empty() ? Result<void>() : writing_.driver(cgroup).set(cgroup.name, batch);
    for (Write& write : writes) {
      if (write.outcome)
        write.outcome = moves_v1_tree(cgroup, *write.item->desired) ? move_tree(*write.item->desired) : outcome;
    }
  }

  // systemd reports success even when its own write failed, so only the file decides.
  Change read_back(const Subject& subject, const Write& write) override {
    const Desired& desired = *write.item->desired;
    const Change now = compare(plan(), subject, *write.item, /*force=*/true);
    // A transient unit is gone for good when it stops, and takes our value with it.
    const bool is_gone = !subject.exists && !write.outcome && write.outcome.error().error_number == ENOENT;
    if (is_gone && subject.cgroup->is_beside_daemon) return write.change.with(Outcome::kInPlace, "");
    // A stopped service has no file, and one v1 cpuset does not show the tree around it. There the outcome decides.
    const bool file_tells =
        now.outcome != Outcome::kStopped && !(is_v1_cpuset(desired) && (desired.restoring || !write.outcome));
    if (file_tells ? !now.is_drift() : write.outcome.has_value())
      return desired.restoring && !write.change.from ? write.change.with(Outcome::kInPlace, "")
                                                     : write.change.after({});
    if (!write.outcome) return write.change.after(write.outcome);
    if (now.outcome == Outcome::kFailed) return write.change.with(Outcome::kFailed, now.note);
    Change overwritten = write.change.with(
        Outcome::kFailed,
        fmt::format("it reads {} after the write: another writer has changed it{}", now.from.value_or("nothing"),
                    subject.cgroup->name.unit.empty() ? "" : ", or systemd could not (see `journalctl -b _PID=1`)"));
    overwritten.was_overwritten = true;
    return overwritten;
  }

  Result<void> let_go(const Subject& subject, const Desired& desired) override {
    const Cgroup& cgroup = *subject.cgroup;
    const UndoEntry& entry = writing_.undo.log.entries.at(desired.resource);
    const KindRow& row = plan().row(desired);
    Driver& driver = writing_.driver(cgroup);
    // The property is what keeps the controller on, and the kubelet exits without that.
    const bool holds_controller = writing_.undo.log.cgroups.at(cgroup.name.path).kubelet_needs &&
                                  (desired.kind() == Kind::kCpus || desired.kind() == Kind::kCpuWeight);
    if (entry.cleared) TRY(driver.put_back(cgroup.name, row, *entry.cleared));
    // `systemctl set-property --runtime` writes the same drop-in as we do, so it may be somebody else's by now.
    const std::optional<Value>& now = subject.find(desired.kind())->reading.value;
    const bool is_set_since = !desired.replaces.empty() && now && *now != Value(row.initial) &&
                              TRY(driver.remembers(cgroup.name, {desired.resource, *now})) && *now != desired.value;
    if (!entry.had_drop_in && !holds_controller && !is_set_since) TRY(driver.remove_drop_in(cgroup.name, row));
    const bool has_our_tasks = desired.kind() == Kind::kCpus && is_v1_cpuset(desired) && cgroup.is_of_host() &&
                               !cgroup.name.unit.empty() && (!entry.earlier || entry.had_no_tasks);
    if (!has_our_tasks) return {};
    TRY(writing_.pins.note());
    return release_tasks(writing_.kernel, cgroup.name.path);
  }

 private:
  const Plan& plan() const { return writing_.plan; }
  bool is_v1_cpuset(const Desired& desired) const {
    return writing_.hierarchy.is_v1() && plan().row(desired).holds_cpus();
  }
  // Such a change takes many writes, so the undo log notes how far it has come.
  bool moves_v1_tree(const Cgroup& cgroup, const Desired& desired) const {
    return is_v1_cpuset(desired) && !is_workload(cgroup.role) && writing_.hierarchy.has(Controller::kCpuset);
  }

  Result<std::vector<int>> tasks_in_cpuset(const Cgroup& cgroup) const {
    return read_ids(writing_.kernel.root(), writing_.hierarchy.folder(Controller::kCpuset, cgroup.name.path), "tasks",
                    Reach::kSubtree);
  }

  // v1 gives a cgroup only what its parent has, so the move will widen these.
  Result<void> note_narrow_ancestors(const Desired& desired) {
    UndoLog& log = writing_.undo.log;
    for (const std::string& level : levels_of(parent_of(desired.resource.subject))) {
      const Resource above{desired.kind(), level};
      const CpuSet set = cpus_in(TRY(read_value(writing_.kernel.root(), writing_.hierarchy, above)).value_or(""));
      if (set.empty() || set.includes(desired.cpus())) continue;
      log.cgroups[level].name.path = level;
      log.entries.try_emplace(above, UndoEntry{.earlier = set, .was_widened = true});
    }
    return {};
  }

  Result<void> move_tree(const Desired& desired) {
    const Root& root = writing_.kernel.root();
    const std::string file = writing_.hierarchy.path(desired.kind(), desired.resource.subject);
    const CpuSet current = TRY(root.read(file).and_then(CpuSet::parse));
    std::vector<Value>& written = writing_.undo.log.entries[desired.resource].written;
    std::vector<CpuSet> followed;
    std::ranges::transform(written, std::back_inserter(followed), cpus_in);
    followed = followed_during_move(std::move(followed), current, desired.cpus());
    written.assign(followed.begin(), followed.end());
    if (!TRY(child_folders(root, parent_of(file))).empty()) (void)writing_.undo.save();
    TRY(move_v1_cpuset(writing_.kernel, desired, followed));
    written = {desired.value};
    return {};
  }
};

}  // namespace

std::unique_ptr<Writer> make_cgroup_file_writer(Writing& writing) {
  return std::make_unique<CgroupFileWriter>(writing);
}

}  // namespace coreward
