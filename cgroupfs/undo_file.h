#pragma once

#include <string>
#include <string_view>

#include "cgroupfs/kernel.h"
#include "policy/plan/undo.h"

namespace coreward {

// Under /run, so that it goes at a reboot together with the cgroups that it describes.
inline constexpr const char* kRecordFile = "/run/coreward/record.json";

std::string format_undo_log(const UndoLog& log, CgroupVersion version);
// Versions 1 and 2.
Result<UndoLog> parse_undo_log(std::string_view text);
// Empty where nothing was ever applied.
Result<UndoLog> load_undo_log(const Root& root);

// The undo log during a pass, beside what its file holds.
class UndoFile {
 public:
  UndoFile(Kernel& kernel, UndoLog loaded) : log(std::move(loaded)), kernel_(kernel), saved_(log) {}

  // It writes only what has changed.
  Result<void> save();
  const UndoLog& saved() const { return saved_; }
  // The first failure to save.
  const Result<void>& status() const { return status_; }

  UndoLog log;

 private:
  Kernel& kernel_;
  UndoLog saved_;
  Result<void> status_;
};

}  // namespace coreward
