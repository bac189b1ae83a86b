#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "cgroupfs/driver.h"
#include "cgroupfs/pinned_threads.h"
#include "cgroupfs/undo_file.h"
#include "policy/plan/diff.h"

namespace coreward {

// What the writers of one pass share.
struct Writing {
  Kernel& kernel;
  const Plan& plan;
  const Machine& machine;
  UndoFile undo;
  bool force = false;
  bool asks_systemd = true;
  const Hierarchy& hierarchy = kernel.hierarchy();
  PinKeeper pins{kernel, undo.log};
  std::unique_ptr<Driver> for_containers = make_container_driver(kernel);
  std::unique_ptr<Driver> for_units = make_systemd_driver(kernel, machine);
  std::unique_ptr<Driver> for_others = make_libcgroup_driver(kernel);

  Driver& driver(const Cgroup& cgroup) const {
    return is_workload(cgroup.role) ? *for_containers : cgroup.name.unit.empty() ? *for_others : *for_units;
  }
};

struct Write {
  const Subject::Item* item = nullptr;  // its reading is renewed after the write
  Change change;
  Result<void> outcome{};
  Value taken = item->desired->value;  // or the fallback that the kernel took in its place
};

// How the kinds of one `Via` are written. What is odd about a kind lives in its writer, and the enforcer does the rest.
class Writer {
 public:
  explicit Writer(Writing& writing) : writing_(writing) {}
  virtual ~Writer() = default;

  // Enters into the undo log what it takes to undo a value that a rule wants. This comes before the first write.
  virtual Result<void> note(const Subject& subject, const Subject::Item& item) = 0;
  // Whether the saved log suffices to undo the write, for when the log of this pass could not be saved.
  virtual bool could_be_undone(const Subject& subject, const Desired& desired) const;
  // A note for a change that is due although the value is in place. The note may be empty.
  virtual Result<std::optional<std::string>> reason_to_write(const Subject& /*subject*/,
                                                             const Subject::Item& /*item*/) {
    return std::nullopt;
  }
  virtual void write(const Subject& subject, std::span<Write> writes) = 0;
  // What became of a write, going by the subject as it was read afterwards. kInPlace if there is nothing to tell.
  virtual Change read_back(const Subject& subject, const Write& write) = 0;
  // Removes what is left of ours, once the earlier value is in place again.
  virtual Result<void> let_go(const Subject& /*subject*/, const Desired& /*desired*/) { return {}; }

 protected:
  Writing& writing_;
};

std::unique_ptr<Writer> make_structure_writer(Writing& writing);
std::unique_ptr<Writer> make_cgroup_file_writer(Writing& writing);
std::unique_ptr<Writer> make_tasks_writer(Writing& writing);
// For kFile, kAffinity and kIrqbalance.
std::unique_ptr<Writer> make_quiet_writer(Writing& writing);

}  // namespace coreward
