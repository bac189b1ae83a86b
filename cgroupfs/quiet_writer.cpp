// Writes the kinds that keep CPUs quiet: plain files, threads' affinities, and irqbalance's bans.
#include <cerrno>

#include <fmt/core.h>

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
    write.outcome = write_value(*write.item, write.taken);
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
    if (write.taken != desired.value)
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
    // The kernel judges an invalid partition again only after it has been a member.
    if (resource.kind == Kind::kPartition && row.format(item.reading.value.value_or("")).starts_with(text + " invalid"))
      TRY(kernel.write_attribute(resource.path(), "member"));
    return kernel.write_attribute(resource.path(), text);
  }
};

}  // namespace

std::unique_ptr<Writer> make_quiet_writer(Writing& writing) { return std::make_unique<QuietWriter>(writing); }

}  // namespace coreward
