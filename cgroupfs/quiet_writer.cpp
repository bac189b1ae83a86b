// Writes partitions and the kinds that keep CPUs quiet: plain files, threads' affinities, and irqbalance's bans.
#include <algorithm>
#include <cerrno>

#include <fmt/core.h>

#include "cgroupfs/observe.h"
#include "cgroupfs/writer.h"

namespace coreward {
namespace {

class QuietWriter final : public Writer {
 public:
  using Writer::Writer;

  Result<void> note(const Subject& /*subject*/, const Subject::Item& item) override {
    writing_.undo.log.enter(nullptr, *item.desired, item.reading.value, writing_.plan.online);
    return {};
  }

  void write(const Subject& /*subject*/, std::span<Write> writes) override {
    Write& write = writes.front();
    const Desired& desired = *write.item->desired;
    const auto lacks_vector = [&] { return !write.outcome && write.outcome.error().error_number == ENOSPC; };
    write.outcome = keep_newcomers(write).and_then([&] { return write_value(*write.item, write.taken); });
    for (const Value& fallback : desired.fallbacks) {
      if (lacks_vector()) write.outcome = write_value(*write.item, write.taken = fallback);
    }
    if (lacks_vector() && desired.kind() == Kind::kInterruptAffinity) {
      write.outcome = system_failure(
          fmt::format("the CPUs {} have no free interrupt vector; give the devices fewer queues, as with "
                      "`ethtool -L`, or pin fewer CPUs",
                      cpus_in(write.taken).str()),
          ENOSPC);
    }
  }

  Change read_back(const Subject& /*subject*/, const Write& write) override {
    const Desired& desired = *write.item->desired;
    const KindRow& row = row_of(desired.kind());
    const std::optional<Value>& now = write.item->reading.value;
    std::map<Resource, UndoEntry>& entries = writing_.undo.log.entries;
    if (!now) {
      // Its device, process or container has gone meanwhile, which is no failure.
      entries.erase(desired.resource);
      return write.change.with(Outcome::kInPlace, "");
    }
    UndoEntry& entry = entries.try_emplace(desired.resource, UndoEntry{desired.earlier}).first->second;
    if (!write.outcome) {
      const int error_number = write.outcome.error().error_number;
      if (error_number == 0 || !is_among(row.refusals, error_number)) return write.change.after(write.outcome);
      entry = {.earlier = now, .refusal = "the kernel refuses to move them"};
      return write.change.with(Outcome::kUnmovable, write.change.note);
    }
    // Only a file has to keep its value: the kernel cuts a thread's mask down to its cpuset.
    if (row.via == Via::kFile && !has_same_effect(*now, write.taken, writing_.plan.online))
      return write.change.with(Outcome::kFailed,
                               fmt::format("it reads {} after the write", in_quotes(row.format(*now))));
    entry.written = {row.via == Via::kIrqbalance ? write.taken : *now};
    Change change = write.change.after({});
    if (write.taken != desired.value && !desired.fallbacks.empty())
      change.note += fmt::format("; the CPUs {} have no free interrupt vector", change.to);
    change.to = row.format(write.taken);
    return change;
  }

 private:
  Result<void> write_value(const Subject::Item& item, const Value& value) const {
    Kernel& kernel = writing_.kernel;
    const Resource& resource = item.desired->resource;
    const KindRow& row = row_of(resource.kind);
    if (row.via == Via::kAffinity) return kernel.set_affinity(resource.pid(), cpus_in(value));
    const std::string text = row.notation == Notation::kMask ? cpus_in(value).mask() : row.format(value);
    // For an empty list irqbalance has a word of its own, after which it goes by its configuration again.
    if (row.via == Via::kIrqbalance)
      return kernel.tell_irqbalance(resource.folder(), fmt::format("settings {} {}", row.file,
                                                                   !text.empty()      ? text
                                                                   : row.holds_cpus() ? "NULL"
                                                                                      : "NONE"));
    if (resource.kind == Kind::kPartition && !item.desired->restoring) TRY(prepare_partition(item));
    if (resource.kind == Kind::kExclusiveCpus) TRY(prepare_list(*item.desired));
    return kernel.write_attribute(resource.path(), text);
  }

  // CRI-O may have added the CPUs of a partition to the same list since we read it.
  Result<void> keep_newcomers(Write& write) {
    const Desired& list = *write.item->desired;
    if (list.kind() != Kind::kExclusiveCpus) return {};
    const Value now = TRY(read_value(writing_.kernel.root(), list.resource)).value_or("");
    const CpuSet newcomers = cpus_in(now) - cpus_in(list.seen.value_or("")) - list.cpus();
    const auto entry = writing_.undo.log.entries.find(list.resource);
    if (newcomers.empty() || entry == writing_.undo.log.entries.end()) return {};
    write.taken = list.cpus() | newcomers;
    entry->second.earlier = cpus_in(entry->second.earlier.value_or("")) | newcomers;
    return {};
  }

  // A partition without a list of its own takes its cpuset in place of one, and loses CPUs for good when that shrinks.
  Result<void> prepare_partition(const Subject::Item& item) const {
    const Resource& resource = item.desired->resource;
    const Desired* const planned = writing_.plan.find(Kind::kExclusiveCpus, resource.subject);
    const Value listed = TRY(read_value(writing_.kernel.root(), {Kind::kExclusiveCpus, resource.subject})).value_or("");
    if (planned == nullptr || !has_same_effect(listed, planned->value, writing_.plan.online))
      return system_failure("its cpuset.cpus.exclusive has to be set first");
    // The kernel judges an invalid partition again only after it has been a member.
    const bool is_invalid = has_part(row_of(resource.kind).format(item.reading.value.value_or("")), " invalid");
    return is_invalid ? writing_.kernel.write_attribute(resource.path(), "member") : Result<void>();
  }

  Result<void> prepare_list(const Desired& list) const {
    const std::string& cgroup = list.resource.subject;
    if (!list.restoring) return widen_lists_above(cgroup, list.cpus() - cpus_in(list.earlier.value_or("")));
    // A partition that has ended has left the undo log.
    if (writing_.undo.log.find({Kind::kPartition, cgroup}) == nullptr) return {};
    return system_failure("its partition has to end first");
  }

  // A partition that moves stays valid only if the lists above it have its old and its new CPUs meanwhile. Their own
  // writes come later, and take the old ones away.
  Result<void> widen_lists_above(const std::string& cgroup, const CpuSet& cpus) const {
    for (const std::string& level : levels_of(parent_of(cgroup))) {
      const Resource above{Kind::kExclusiveCpus, level};
      const CpuSet now = cpus_in(TRY(read_value(writing_.kernel.root(), above)).value_or(""));
      if (!now.includes(cpus)) TRY(writing_.kernel.write_attribute(above.path(), (now | cpus).str()));
    }
    return {};
  }

  // The write widens the lists above too.
  bool could_be_undone(const Subject& subject, const Desired& desired) const override {
    const auto is_logged = [&](const std::string& level) {
      return Writer::could_be_undone(subject, {.resource = {Kind::kExclusiveCpus, level}});
    };
    return Writer::could_be_undone(subject, desired) &&
           (!is_for_partitions(desired.kind()) || std::ranges::all_of(levels_of(desired.resource.subject), is_logged));
  }
};

}  // namespace

std::unique_ptr<Writer> make_quiet_writer(Writing& writing) { return std::make_unique<QuietWriter>(writing); }

}  // namespace coreward
