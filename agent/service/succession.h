#pragma once

#include <chrono>
#include <map>
#include <string>

#include "agent/nri/handover.h"
#include "topology/base/error.h"

namespace coreward {

// The runs before this one that did not stop in good order, as far as they followed each other quickly.
struct CrashCount {
  int crashes = 0;
  std::chrono::seconds started{};  // the latest run, by CLOCK_MONOTONIC

  // For the run that starts `now`, because this one has crashed.
  CrashCount after_crash(std::chrono::seconds now) const;
  std::chrono::seconds pause() const;
};

// What one run of the service leaves to the next, in systemd's descriptor store. systemd keeps that across a restart
// and empties it at a stop, so the runtime never waits on a connection that nobody will serve. Without the store,
// nothing is left.
class Succession {
 public:
  // From now on this run counts as a crash, until `end_in_order`.
  Succession();

  const CrashCount& crash_count() const { return count_; }
  // The connection leaves the store, so a crash closes it. Its state would be unknown then.
  Handover take_connection();
  Result<void> leave_connection(const Handover& handover);
  void end_in_order();

 private:
  std::map<std::string, Descriptor> inherited_;
  Descriptor crash_file_;
  CrashCount count_;
};

}  // namespace coreward
