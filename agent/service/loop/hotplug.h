#pragma once

#include <optional>

#include "topology/base/descriptor.h"
#include "topology/base/error.h"
#include "topology/cpu_set.h"

namespace coreward {

// Receives the kernel's uevents when a CPU or memory goes offline or online, which inotify on sysfs does not report.
class HotplugSocket {
 public:
  static Result<HotplugSocket> open();

  int fd() const { return socket_.get(); }
  // Returns nothing if there was no event, and otherwise the CPUs that came online, which may be none.
  std::optional<CpuSet> drain() const;

 private:
  Descriptor socket_;
};

}  // namespace coreward
