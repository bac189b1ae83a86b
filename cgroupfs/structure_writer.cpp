// Creates cgroups, gives them controllers, and removes a pods cgroup of ours that the kubelet does not use.
#include <algorithm>

#include "cgroupfs/v1_cpusets.h"
#include "cgroupfs/writer.h"
#include "policy/plan/complete_plan.h"

namespace coreward {
namespace {

class StructureWriter final : public Writer {
 public:
  using Writer::Writer;

  Result<void> note(const Subject& subject, const Subject::Item& /*item*/) override {
    Cgroup& logged = writing_.undo.log.enter(*subject.cgroup);
    logged.is_ours = logged.is_ours || (!subject.exists && !subject.is_stopped());
    return {};
  }

  // The kubelet exits without its reserved cgroups, and an empty one needs no undoing.
  bool could_be_undone(const Subject& subject, const Desired& desired) const override {
    return writing_.undo.saved().cgroups.contains(desired.resource.subject) ||
           (subject.cgroup->kubelet_needs && subject.cgroup->role != Role::kPods);
  }

  // There is one write at most: the controllers of an absent cgroup come with it.
  void write(const Subject& subject, std::span<Write> writes) override {
    Write& write = writes.front();
    write.outcome = write.item->desired->restoring ? remove(*subject.cgroup) : prepare(subject);
  }

  // This comes after the values are written, because under systemd it is the limits that bring their controllers.
  Change read_back(const Subject& subject, const Write& write) override {
    const auto is_amiss = [&](const Subject::Item& item) {
      return writing_.plan.row(*item.desired).via == Via::kStructure &&
             compare(writing_.plan, subject, item, writing_.force).is_drift();
    };
    if (!write.outcome || std::ranges::none_of(subject.items, is_amiss)) return write.change.after(write.outcome);
    return write.change.with(Outcome::kFailed, "it has only: " + names_of(controllers_of(subject)));
  }

 private:
  static Controllers controllers_of(const Subject& subject) {
    const Subject::Item* const item = subject.find(Kind::kControllers);
    return item != nullptr && item->reading.value ? parse_controllers(std::get<std::string>(*item->reading.value))
                                                  : Controllers();
  }

  Result<void> prepare(const Subject& subject) {
    const Cgroup& cgroup = *subject.cgroup;
    Controllers missing = needed_controllers(writing_.plan, cgroup, cgroup.is_ours || !subject.exists);
    for (const Controller controller : controllers_of(subject)) missing.erase(controller);
    // The kubelet's start matters more than a thread's own mask.
    const Result<void> noted = missing.contains(Controller::kCpuset) ? writing_.pins.note() : Result<void>();
    if (!cgroup.kubelet_needs) TRY(noted);
    // A driver counts on the values to bring their controllers, and without the undo log those are not written.
    std::set<Kind> coming;
    for (const auto& [desired, reading] : subject.items) {
      if (!desired->pending && !desired->restoring && writing_.undo.saved().find(desired->resource) != nullptr)
        coming.insert(desired->kind());
    }
    TRY(writing_.driver(cgroup).prepare(cgroup, subject.exists, missing, coming));
    if (!writing_.hierarchy.is_v1() || !missing.contains(Controller::kCpuset)) return {};
    return fill_v1_cpusets(writing_.kernel, cgroup.name.path);
  }

  // rmdir refuses if a process has arrived since we looked, where libcgroup would move it out.
  Result<void> remove(const Cgroup& cgroup) {
    TRY(writing_.driver(cgroup).release(cgroup.name));
    for (const std::string& folder : writing_.hierarchy.folders(cgroup.name.path))
      TRY(writing_.kernel.remove_path(folder));
    return {};
  }
};

}  // namespace

std::unique_ptr<Writer> make_structure_writer(Writing& writing) { return std::make_unique<StructureWriter>(writing); }

}  // namespace coreward
